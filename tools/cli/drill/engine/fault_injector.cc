#include "tools/cli/drill/engine/fault_injector.h"

#include <thread>
#include <utility>

#include "tools/cli/drill/engine/safety_checks.h"

namespace dts::drill {
namespace {

constexpr Duration kLookInterval = std::chrono::milliseconds(250);
constexpr Duration kRepairLookInterval = std::chrono::milliseconds(10);

}  // namespace

Result<> FaultInjector::update() {
  const Injection* wanted = evaluator_.wanted();
  if (phase_ == Phase::kIdle) return wanted != nullptr ? begin(*wanted) : Result<>();
  if (!outage_) {
    if (wanted != nullptr) return {};
    Result<> healed = processes_.heal();
    finish();
    return healed;
  }
  if (wanted == nullptr && phase_ != Phase::kRepairing) {
    phase_ = Phase::kRepairing;
    outage_->repair();
  }
  if (Result<> followed = follow_outage(); !followed) return followed;
  return phase_ == Phase::kBroken ? watch_way_out() : Result<>();
}

Result<> FaultInjector::begin(const Injection& injection) {
  const Result<std::vector<TargetConnection>> members = processes_.members();
  if (!members) return members.error();
  const TimePoint now = Clock::now();
  if (Result<> safe = check_way_out(injection, *members); !safe) {
    // A path that the last step broke needs a moment to be dialled again.
    give_up_at_ = std::min(give_up_at_, now + standby_wait_);
    return now < give_up_at_ ? Result<>() : safe;
  }
  give_up_at_ = kNever;
  injection_ = &injection;

  if (const auto* fault = std::get_if<transport::Fault>(&injection.fault)) {
    // Even if one process refuses, others may have the fault by then.
    phase_ = Phase::kBroken;
    evaluator_.on_breaking(now);
    evaluator_.on_broken(now);
    return processes_.inject(injection.path, *fault, *members);
  }
  Result<std::unique_ptr<ExternalFault>> outage =
      ExternalFault::start(std::get<ExternalFaultSpec>(injection.fault));
  if (!outage) return outage.error();
  outage_ = std::move(*outage);
  phase_ = Phase::kBreaking;
  unbroken_at_ = now;
  stranded_ = false;
  evaluator_.on_breaking(now);
  return {};
}

Result<> FaultInjector::follow_outage() {
  const TimePoint now = Clock::now();
  const Result<ExternalFault::State> state = outage_->update();
  if (!state) {
    finish();
    return Error{state.code(), describe(*injection_) + ": " + state.error().message};
  }
  if (*state == ExternalFault::State::kRepaired) {
    finish();
  } else if (phase_ == Phase::kBreaking && *state == ExternalFault::State::kBreaking) {
    unbroken_at_ = now;
  } else if (phase_ == Phase::kBreaking) {
    phase_ = Phase::kBroken;
    evaluator_.on_broken(unbroken_at_);
  }
  return {};
}

// The library watches over its own faults, but knows nothing of those outside it.
Result<> FaultInjector::watch_way_out() {
  if (Clock::now() < look_at_) return {};
  look_at_ = Clock::now() + kLookInterval;
  const Result<std::vector<TargetConnection>> members = processes_.members();
  if (!members) return members.error();
  Result<> safe = check_still_safe(*injection_, *members);
  // One look may fall in the middle of a switch.
  return std::exchange(stranded_, !safe) ? safe : Result<>();
}

void FaultInjector::finish() {
  outage_.reset();
  phase_ = Phase::kIdle;
  evaluator_.on_repaired(Clock::now());
}

Result<> FaultInjector::withdraw() {
  if (phase_ == Phase::kIdle) return {};
  if (!outage_) {
    // A process that cannot answer heals itself when the crew hangs up.
    std::ignore = processes_.heal();
    finish();
    return {};
  }
  if (std::exchange(phase_, Phase::kRepairing) != Phase::kRepairing) outage_->repair();
  while (outage_) {  // The outage bounds its own repair.
    if (Result<> followed = follow_outage(); !followed) return followed;
    std::this_thread::sleep_for(kRepairLookInterval);
  }
  return {};
}

}  // namespace dts::drill
