// Puts in place the fault that the judge wants, takes it away again, and tells the judge when.
#pragma once

#include "tools/cli/drill/engine/crew.h"
#include "tools/cli/drill/engine/judge.h"

namespace dts::drill {

class Saboteur {
 public:
  Saboteur(Crew& crew, Judge& judge, Duration standby_wait)
      : crew_(crew), judge_(judge), standby_wait_(standby_wait) {}

  // Call it after each Judge::advance(). An error means that the drill must not go on.
  Result<> update();
  // Whether an outside fault is coming or going, so that update() should come again soon.
  bool in_transit() const { return phase_ == Phase::kBreaking || phase_ == Phase::kRepairing; }
  // Undoes whatever is in place, and waits for that. It fails if an outside fault may remain.
  Result<> withdraw();

 private:
  enum class Phase : std::uint8_t { kIdle, kBreaking, kBroken, kRepairing };

  Result<> begin(const Injection& injection);
  Result<> follow_outage();
  Result<> watch_way_out();
  void finish();

  Crew& crew_;
  Judge& judge_;
  const Duration standby_wait_;
  Phase phase_ = Phase::kIdle;
  const Injection* injection_ = nullptr;
  std::unique_ptr<Outage> outage_;
  TimePoint give_up_at_ = kNever;  // On a standby that the next fault needs.
  TimePoint unbroken_at_;          // The last moment at which the outage was not yet in place.
  TimePoint look_at_;
  bool stranded_ = false;  // At the last look.
};

}  // namespace dts::drill
