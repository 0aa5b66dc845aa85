// What the connections of a peer group know together about one path.
#pragma once

#include <cstdint>

#include "base/time.h"
#include "policy/group_probe.h"

namespace dts::policy {

// From this many members up, a peer group sends fewer pings and wakes its worker less often.
inline constexpr std::uint32_t kLargeGroup = 16;

// The result of one BandwidthProbe.
struct BandwidthSample {
  Duration round_trip{};  // With no filler queued.
  double bytes_per_s = 0;
  // No queue built up: the sender's window or speed set the rate, which is only a lower bound.
  bool unsaturated = false;
};

// A peer group is one worker's connections to one host over one path. The worker owns this state
// and keeps `members` current, and the members' policies write the rest on the worker's thread.
// One ECMP route can fail alone, so each connection decides for itself whether the path is dead,
// unless the whole of a large group hears nothing.
struct SharedPathState {
  // When any member last pinged the path or heard from it. The shared heartbeat counts from here.
  TimePoint last_activity_at{};
  // When any member last heard from the path.
  TimePoint heard_at{};
  GroupProbe probe;  // Used only in a large group.
  // In a large group, the one HeartbeatScheduler that wakes for the shared heartbeat. Another takes
  // over if it has not renewed its claim by `watched_until`. The pointer is only compared.
  const void* watcher = nullptr;
  TimePoint watched_until{};

  // The longest queueing delay that a member expects, and when that estimate expires. It is shared
  // because a lightly loaded connection's pings queue behind a heavily loaded one's bytes.
  Duration queue_delay{};
  TimePoint queue_delay_until{};

  // One member at a time measures the path's bandwidth, and has until this time to finish.
  TimePoint measuring_until{};
  // The latest measurement, its time, and how many members have moved to the path since.
  BandwidthSample reading;
  TimePoint read_at{};
  std::uint32_t movers = 0;

  std::uint32_t members = 0;
  std::uint32_t slots_given = 0;  // How many members have been given a heartbeat slot.
};

}  // namespace dts::policy
