// Applies and undoes the faults of a drill.
#pragma once

#include "tools/cli/drill/engine/evaluator.h"
#include "tools/cli/drill/engine/target_processes.h"

namespace dts::drill {

// Applies the fault that the Evaluator wants, undoes it again, and tells the Evaluator when each
// happened. A library fault goes to the target processes, and an external one to a guardian. It
// lives on the stack of the drill's main thread, and borrows both arguments.
class FaultInjector {
 public:
  FaultInjector(TargetProcesses& processes, Evaluator& evaluator, Duration standby_wait)
      : processes_(processes), evaluator_(evaluator), standby_wait_(standby_wait) {}

  // Call it after each Evaluator::advance(). An error means that the drill must not go on.
  Result<> update();
  // True while an external fault is being applied or undone, so update() should come again soon.
  bool is_changing() const { return phase_ == Phase::kBreaking || phase_ == Phase::kRepairing; }
  // Undoes any fault that is in place, and waits for that. It fails if an external fault may
  // remain.
  Result<> withdraw();

 private:
  enum class Phase : std::uint8_t { kIdle, kBreaking, kBroken, kRepairing };

  Result<> begin(const Injection& injection);
  Result<> poll_external();
  Result<> recheck_safety();
  void finish();

  TargetProcesses& processes_;
  Evaluator& evaluator_;
  const Duration standby_wait_;
  Phase phase_ = Phase::kIdle;
  const Injection* injection_ = nullptr;
  std::unique_ptr<ExternalFault> external_;
  TimePoint give_up_at_ = kNever;  // When to stop waiting for a standby that the next fault needs.
  TimePoint unbroken_at_;  // The last time at which the external fault was not yet in place.
  TimePoint recheck_at_;
  bool stranded_ = false;  // The last safety check found a connection with no healthy path.
};

}  // namespace dts::drill
