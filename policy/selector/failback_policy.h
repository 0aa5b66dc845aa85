// Decides when to return to a more preferred path.
#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "base/time.h"
#include "policy/path_index.h"
#include "policy/rtt_filter.h"
#include "policy/selector/hold_down_timer.h"
#include "policy/selector/selector_actions.h"
#include "policy/selector/selector_tick.h"

namespace dts::policy {

// A path must pass two tests before traffic returns to it. It must answer every probe on time for
// its hold-down, and then it must measure fast enough for the connection's load. PathSelector owns
// this class, and calls it on the worker's thread.
class FailbackPolicy {
 public:
  // `jitter`, a factor from 1 up, lengthens waits so that connections do not return in step.
  FailbackPolicy(const HoldDown& hold_down, std::size_t path_count, double jitter)
      : hold_down_(hold_down), jitter_(jitter), paths_(path_count) {}

  void on_up(PathIndex path);
  void on_down(PathIndex path) { paths_[path].hold_down.restart(); }
  // The path failed, was congested, or was not available when the connection started.
  void on_left(PathIndex path, TimePoint now);
  void on_entered(PathIndex path, TimePoint now);
  void waive_rate_test(PathIndex path) { paths_[path].rate_unverified = false; }
  // A round, other than one of a bandwidth measurement, was answered after `elapsed`.
  void on_round(PathIndex path, bool is_active, Duration elapsed, TimePoint now);

  std::optional<SelectorActions::Move> propose(const SelectorTick& tick);
  // The first test alone, for a path that a preference names. Each call keeps the probes going.
  bool passes_hold_down(PathIndex path, const SelectorTick& tick) {
    return run_hold_down(path, TimePoint(), tick);
  }

 private:
  struct PathState {
    HoldDownTimer hold_down;
    TimePoint next_probe_at{};
    unsigned probes_sent = 0;
    RttFilter probe_times;

    bool rate_unverified = false;   // The path was left, and may be throttled although it answers.
    TimePoint poor_since = kNever;  // Poor samples have kept the connection away since this time.
    unsigned forced_returns = 0;    // Since the path last measured well.
  };

  bool run_hold_down(PathIndex index, TimePoint not_before, const SelectorTick& tick);
  bool passes_rate_test(PathIndex index, const SelectorTick& tick);
  double rate_needed(PathIndex index, const SelectorTick& tick) const;
  bool has_recovered(PathIndex index, const BandwidthSample& sample,
                     const SelectorTick& tick) const;
  bool is_return_overdue(PathIndex index, const BandwidthSample& sample,
                         const SelectorTick& tick) const;

  HoldDown hold_down_;
  double jitter_;
  std::vector<PathState> paths_;
  TimePoint active_answered_at_{};  // When the active path last answered a round.
};

}  // namespace dts::policy
