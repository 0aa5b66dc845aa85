// Puts in place the fault that the judge wants, takes it away again, and tells the judge when.
#pragma once

#include "tools/cli/drill/engine/evaluator.h"
#include "tools/cli/drill/engine/target_processes.h"

namespace dts::drill {

class FaultInjector {
 public:
  FaultInjector(TargetProcesses& processes, Evaluator& evaluator, Duration standby_wait)
      : processes_(processes), evaluator_(evaluator), standby_wait_(standby_wait) {}

  // Call it after each Evaluator::advance(). An error means that the drill must not go on.
  Result<> update();
  // Whether an outside fault is coming or going, so that update() should come again soon.
  bool is_changing() const { return phase_ == Phase::kBreaking || phase_ == Phase::kRepairing; }
  // Undoes whatever is in place, and waits for that. It fails if an outside fault may remain.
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
  TimePoint give_up_at_ = kNever;  // On a standby that the next fault needs.
  TimePoint unbroken_at_;          // The last moment at which the outage was not yet in place.
  TimePoint recheck_at_;
  bool stranded_ = false;  // At the last look.
};

}  // namespace dts::drill
