#include "tools/cli/drill/engine/saboteur.h"

#include <thread>
#include <utility>

#include "tools/cli/drill/engine/rails.h"

namespace dts::drill {
namespace {

constexpr Duration kLookInterval = std::chrono::milliseconds(250);
constexpr Duration kRepairLookInterval = std::chrono::milliseconds(10);

}  // namespace

Result<> Saboteur::update() {
  const Injection* wanted = judge_.wanted();
  if (phase_ == Phase::kIdle) return wanted != nullptr ? begin(*wanted) : Result<>();
  if (!outage_) {
    if (wanted != nullptr) return {};
    Result<> healed = crew_.heal();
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

Result<> Saboteur::begin(const Injection& injection) {
  const Result<std::vector<Member>> members = crew_.members();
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
    judge_.on_breaking(now);
    judge_.on_broken(now);
    return crew_.inject(injection.path, *fault, *members);
  }
  Result<std::unique_ptr<Outage>> outage = Outage::start(std::get<OutsideFault>(injection.fault));
  if (!outage) return outage.error();
  outage_ = std::move(*outage);
  phase_ = Phase::kBreaking;
  unbroken_at_ = now;
  stranded_ = false;
  judge_.on_breaking(now);
  return {};
}

Result<> Saboteur::follow_outage() {
  const TimePoint now = Clock::now();
  const Result<Outage::State> state = outage_->update();
  if (!state) {
    finish();
    return Error{state.code(), describe(*injection_) + ": " + state.error().message};
  }
  if (*state == Outage::State::kRepaired) {
    finish();
  } else if (phase_ == Phase::kBreaking && *state == Outage::State::kBreaking) {
    unbroken_at_ = now;
  } else if (phase_ == Phase::kBreaking) {
    phase_ = Phase::kBroken;
    judge_.on_broken(unbroken_at_);
  }
  return {};
}

// The library watches over its own faults, but knows nothing of those outside it.
Result<> Saboteur::watch_way_out() {
  if (Clock::now() < look_at_) return {};
  look_at_ = Clock::now() + kLookInterval;
  const Result<std::vector<Member>> members = crew_.members();
  if (!members) return members.error();
  Result<> safe = check_still_safe(*injection_, *members);
  // One look may fall in the middle of a switch.
  return std::exchange(stranded_, !safe) ? safe : Result<>();
}

void Saboteur::finish() {
  outage_.reset();
  phase_ = Phase::kIdle;
  judge_.on_repaired(Clock::now());
}

Result<> Saboteur::withdraw() {
  if (phase_ == Phase::kIdle) return {};
  if (!outage_) {
    // A process that cannot answer heals itself when the crew hangs up.
    std::ignore = crew_.heal();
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
