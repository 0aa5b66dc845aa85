// Decides when each path is pinged while no failure is suspected.
#pragma once

#include <cstdint>
#include <optional>

#include "base/time.h"
#include "policy/detector/detector_types.h"
#include "policy/detector/path_liveness.h"
#include "policy/shared_path_state.h"

namespace dts::policy {

// Two heartbeats run on each path. The shared one makes some member of the peer group ping the path
// every interval(). The connection's own is up to eight times slower, and finds a failure of its
// own link alone. FailureDetector owns this class, and calls it on the worker's thread.
class HeartbeatScheduler {
 public:
  enum class PathRole : std::uint8_t { kStandby, kActiveIdle, kActiveBusy };

  // `group`, which may be null, is the peer group that gives a leader its heartbeat slot.
  HeartbeatScheduler(const DetectorSettings& settings, bool leads, SharedPathState* group);

  // When `path` is next due for a ping. This also tells the peer group what the connection has sent
  // and heard, and may take over the group's shared heartbeat.
  TimePoint next_ping(const PathLiveness& path, PathRole role, TimePoint now);

  Duration interval() const { return interval_; }

 private:
  TimePoint next_own_heartbeat(const PathLiveness& path, PathRole role, TimePoint last) const;
  bool claim_shared_heartbeat(const PathLiveness& path, TimePoint now);

  Duration interval_;
  Duration own_interval_;
  std::optional<Duration> slot_;  // The phase of a leader's own heartbeat in a large group.
};

}  // namespace dts::policy
