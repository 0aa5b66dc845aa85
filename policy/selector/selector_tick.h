// What CongestionPolicy and FailbackPolicy have in common.
#pragma once

#include <chrono>

#include "base/time.h"
#include "policy/path_index.h"
#include "policy/selector/path_prober.h"
#include "policy/selector/selector_actions.h"
#include "policy/selector/traffic_monitor.h"

namespace dts::policy {

// A move away from congestion must promise this many times the goodput.
inline constexpr double kPromisedGainMin = 2;
// A shorter delay than this is not blamed on the network, since a wait for a CPU can explain it.
inline constexpr Duration kNetworkDelayMin = std::chrono::milliseconds(10);

// What PathSelector lends a policy for one tick. A policy adds to `actions` directly, except that
// it returns the move that it proposes.
struct SelectorTick {
  TimePoint now;
  PathIndex active;
  PathProber& prober;
  TrafficMonitor& traffic;
  SelectorActions& actions;
};

}  // namespace dts::policy
