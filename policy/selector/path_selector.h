// Decides on planned switches: away from congestion, back to a more preferred path, or to one that
// the application names. FailureDetector decides on failover, and nothing here can delay that.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "base/time.h"
#include "policy/cause.h"
#include "policy/path_index.h"
#include "policy/path_preference.h"
#include "policy/selector/congestion_detector.h"
#include "policy/selector/congestion_policy.h"
#include "policy/selector/failback_policy.h"
#include "policy/selector/hold_down_timer.h"
#include "policy/selector/path_prober.h"
#include "policy/selector/selector_actions.h"
#include "policy/selector/selector_tick.h"
#include "policy/selector/traffic_monitor.h"
#include "policy/shared_path_state.h"

namespace dts::policy {

// Two parts measure: TrafficMonitor watches the connection's own traffic, and PathProber sends
// probes. Two parts propose moves from those measurements: CongestionPolicy and FailbackPolicy.
// This class passes events to them, and ranks the proposals: a drain comes first, then a
// PathPreference, then congestion, and then failback.
//
// A session owns one, and calls it on its worker's thread. It does no I/O and reads no clock. Only
// the leader plans switches, so the follower just measures.
class PathSelector {
 public:
  // `shared` holds each path's peer group, in order of preference. The groups must outlive this.
  PathSelector(const HoldDown& hold_down, std::span<SharedPathState* const> shared,
               std::uint64_t seed, bool leaves_congestion = true);

  void on_up(PathIndex path);
  void on_down(PathIndex path);
  // Data flows on `path` now.
  void on_running(PathIndex path, Cause cause, TimePoint now);
  // The peer answered a round's MARK. `tail` is the time since the MARK left.
  void on_round(PathIndex path, TimePoint now, Duration tail);
  // The path carries chunks, and gets few if it is slow. Filler on it would only hold them up.
  void on_striping(PathIndex path) { failback_.waive_rate_test(path); }
  void set_preference(const PathPreference& preference) { preference_ = preference; }
  // The connection leaves these paths if it can, and makes no planned switch to them.
  void set_drained(PathSet paths);

  void only_measure() { plans_ = false; }

  // Call this while data flows: at SelectorActions::next, after the calls above, and often under
  // load.
  SelectorActions tick(TimePoint now, const Sample& sample);

  bool congested() const { return active_ && traffic_.history(*active_).congestion.congested(); }
  // The goodput of the latest window, or zero if the connection has since been idle.
  double bytes_per_s(TimePoint now) const { return traffic_.bytes_per_s(now); }

 private:
  std::optional<SelectorActions::Move> choose_move(const SelectorTick& tick);
  std::optional<SelectorActions::Move> follow_preference(const SelectorTick& tick);
  std::optional<SelectorActions::Move> leave_drained(const SelectorTick& tick);

  std::optional<PathIndex> active_;
  PathPreference preference_;
  bool leaves_congestion_;
  bool plans_ = true;
  TrafficMonitor traffic_;
  PathProber prober_;
  CongestionPolicy congestion_;
  FailbackPolicy failback_;
};

}  // namespace dts::policy
