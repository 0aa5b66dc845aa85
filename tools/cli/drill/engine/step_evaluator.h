// Evaluates one step of a scenario. It does no I/O and reads no clock.
#pragma once

#include <set>

#include "tools/cli/drill/engine/scenario.h"
#include "tools/cli/drill/engine/target_connections.h"
#include "tools/cli/drill/outcome.h"

namespace dts::drill {

// A step that has not begun: its action, and what it will check.
StepResult plan_step(const Step& step, double time_scale);

// Follows the step's fault from applied to undone, and decides whether the fault hit traffic and
// whether the connections reached the expected path in time. The Evaluator owns it while the step
// runs, and passes on the samples.
class StepEvaluator {
 public:
  // `last_fault_missed` says that the previous fault hit no traffic, and that no connection has
  // switched since that fault began.
  StepEvaluator(const Step& step, double time_scale, const TargetConnections& connections,
                TimePoint now, bool last_fault_missed);

  // Called in this order as the fault is applied and undone.
  void on_breaking();
  void on_broken(TimePoint at);
  void on_repaired(TimePoint at);

  void on_sample(pid_t pid, const control::Sample& sample);
  void on_connection_change(TimePoint at);
  // The caller must already have reported everything that happened before `now`.
  void advance(TimePoint now);

  // The fault that should be in place, if any.
  const Injection* wanted() const;
  bool over() const;
  bool hit() const { return hits_ != 0; }
  Duration stall_max() const { return stall_max_; }  // While the fault was in place.
  // Fills in the checks of plan_step(). Those that could still go either way stay kNotRun.
  void report(StepResult& result) const;

 private:
  enum class Phase : std::uint8_t { kPending, kBreaking, kBroken, kRepairing, kRepaired, kClear };

  void note_starting_path();
  bool late() const { return origin_ && now_ > *origin_ + within_; }
  void report_hits(Check& check) const;
  void report_path(Check& check) const;
  std::string describe_other_paths() const;

  const Step& step_;
  const TargetConnections& connections_;
  const Duration within_;
  const bool last_fault_missed_;
  Phase phase_;
  TimePoint now_;
  std::optional<TimePoint> origin_;  // The time that `within`, `for` and `wait` count from.
  TimePoint repaired_at_;

  bool there_already_ = false;
  std::optional<TimePoint> arrived_at_;
  std::optional<TimePoint> left_at_;  // Set only if `there_already_`.

  // The processes that had a connection on a path that the external fault affects.
  std::set<pid_t> exposed_;
  std::uint64_t hits_ = 0;
  Duration stall_max_{};
};

}  // namespace dts::drill
