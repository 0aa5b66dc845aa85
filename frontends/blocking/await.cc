#include "frontends/blocking/await.h"

namespace dts::blocking {
namespace {

using progress::Waiter;

struct Blocked final : Call::Observer {
  Blocked(progress::ProgressEngine& progress, Waiter::Interrupts interrupts)
      : engine(progress), waiter(interrupts) {}
  void on_finished() override { engine.wake(waiter); }

  progress::ProgressEngine& engine;
  Waiter waiter;
};

}  // namespace

void run(EngineState& engine, progress::Lock& lock, Call& call, TimePoint deadline,
         Waiter::Interrupts interrupts) {
  progress::ProgressEngine& progress = engine.progress();
  Blocked blocked(progress, interrupts);
  const auto is_done = [&call] { return call.finished(); };
  engine.start_call(call, blocked);
  const Errc outcome = progress.wait(lock, blocked.waiter, deadline, is_done);
  if (outcome == Errc::kOk) return;
  engine.give_up_call(lock, call, outcome);
  blocked.waiter.ignore_interrupts();
  progress.wait(lock, blocked.waiter, kNever, is_done);
  // The call did not end as interrupted, so the interrupt is for the next one.
  if (outcome == Errc::kInterrupted && call.error().code != outcome) {
    progress::InterruptFlag::of_this_thread()->raise();
  }
}

Result<> await(EngineState& engine, std::string_view what, Call& call, Timeout timeout) {
  const TimePoint deadline = deadline_of(timeout);
  {
    progress::Lock lock(engine.progress());
    if (!lock) return lock.refusal();
    run(engine, lock, call, deadline, Waiter::Interrupts::kHonour);
  }
  if (!call.failed()) return {};
  return make_error(call.error().code, what, ": ", call.error().message);
}

}  // namespace dts::blocking
