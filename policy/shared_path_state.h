// What one worker's connections to one peer know together about one path.
#pragma once

#include <cstdint>

#include "base/time.h"
#include "policy/selector/bandwidth_probe.h"

namespace dts::policy {

// It is only ever supporting evidence, since one ECMP route can die alone.
struct SharedPathState {
  // When any of them last probed it or heard from it, so that they can share a heartbeat.
  TimePoint tended_at{};
  TimePoint heard_at{};
  // In a crowd, only one of them wakes for that heartbeat. Its turn lapses unless it renews it.
  const void* watcher = nullptr;
  TimePoint watched_until{};

  // A light connection's probes queue behind a heavy one's bytes.
  Duration allowance{};
  TimePoint allowance_until{};

  // One connection gauges the path at a time, and a few more may move on its reading.
  TimePoint gauging_until{};
  BandwidthSample reading;
  TimePoint read_at{};
  std::uint32_t movers = 0;  // Since that reading.

  std::uint32_t members = 0;
  std::uint32_t slots_given = 0;  // For their own heartbeats.
};

}  // namespace dts::policy
