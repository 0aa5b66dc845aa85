// How a blocking call waits.
#pragma once

#include <string_view>

#include "frontends/blocking/engine_state.h"

namespace dts::blocking {

inline TimePoint deadline_of(Timeout timeout) {
  return timeout ? after(Clock::now(), std::max(*timeout, Duration::zero())) : kNever;
}

// Runs `body` under the engine's lock, and returns its Result.
template <typename Body>
auto locked(EngineState& engine, Body body) -> decltype(body()) {
  return catch_out_of_memory([&]() -> decltype(body()) {
    const progress::Lock lock(engine.progress());
    if (!lock) return lock.refusal();
    auto result = body();
    engine.dispatch();
    return result;
  });
}

// Starts `call`, and returns when it has finished. At the deadline or an interrupt it gives the
// call up. That is decided under the lock, so a result and a timeout cannot cross.
void run(EngineState& engine, progress::Lock& lock, Call& call, TimePoint deadline,
         progress::Waiter::Interrupts interrupts);

// The same for a public call, whose error then begins with `what`.
Result<> await(EngineState& engine, std::string_view what, Call& call, Timeout timeout);

}  // namespace dts::blocking
