// Takes a drill through its steps and gives the verdict. Samples and `now` go in, and the fault
// that should be in place comes out. It does no I/O and reads no clock.
#pragma once

#include "tools/cli/drill/engine/step_evaluator.h"
#include "tools/cli/drill/engine/timeline.h"
#include "tools/cli/load/client.h"

namespace dts::drill {

// run() owns one for the length of a drill, and calls it on the drill's main thread. It hands each
// step to a StepEvaluator, applies the `abort_if` and `pass_if` rules, and builds the HostOutcome.
class Evaluator {
 public:
  // The idle time before the first step and after the last, so that the plot shows a baseline.
  static constexpr Duration kMargin = std::chrono::milliseconds(500);
  static constexpr std::size_t kSwitchesListedMax = 4096;

  // `heading` has the outcome's host and subject filled in. The scenario must outlive this object.
  Evaluator(const Scenario& scenario, double time_scale,
            const std::vector<TargetConnection>& connections, HostOutcome heading, TimePoint start);
  Evaluator(const Evaluator&) = delete;

  void on_sample(pid_t pid, const control::Sample& sample);
  // Read `now` before asking for the latest samples, so that they cover everything up to it.
  void advance(TimePoint now);

  // The fault that should be in place, if any. The caller reports on it with the three calls below.
  const Injection* wanted() const { return step_ && !over() ? step_->wanted() : nullptr; }
  void on_breaking(TimePoint at);
  void on_broken(TimePoint at);
  void on_repaired(TimePoint at);

  // Ends the drill early. A later reason is added to the first.
  void abort(const std::string& reason);
  bool over() const { return state_ != State::kRunning; }

  const HostOutcome& outcome() const { return outcome_; }
  // `report` is that of the drill's own load, if it had one.
  HostOutcome conclude(const load::Report* report);

 private:
  enum class State : std::uint8_t {
    kRunning,
    kFinished,
    kAborted,
    kAbortedOnErrors,  // By `errors_over`, which makes broken connections an abort, not a failure.
  };

  void apply_abort_rules();
  void advance_steps(TimePoint now);
  void end_step(TimePoint now);
  Check check_stall(Duration written) const;
  Check check_switches(std::uint64_t limit) const;
  Check check_integrity(const load::Report& report);
  std::optional<std::string> find_check(Check::State state) const;

  const Scenario& scenario_;
  const double time_scale_;
  const TimePoint start_;
  State state_ = State::kRunning;
  TargetConnections connections_;
  Timeline timeline_;
  HostOutcome outcome_;

  std::size_t index_ = 0;  // Of the step under way, or the next.
  std::optional<StepEvaluator> step_;
  TimePoint margin_end_;
  bool last_fault_missed_ = false;
  std::uint64_t switches_before_fault_ = 0;
  // Traffic stalled for the whole of a fault that is longer than the unscaled `stall_max`. Meeting
  // the scaled bound then says nothing about failover.
  bool stalled_throughout_ = false;

  bool traffic_ = false;
  std::uint64_t errors_ = 0;
  std::string first_error_;
};

}  // namespace dts::drill
