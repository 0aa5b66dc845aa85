// A socket's way from plain TCP to a loan and back, as the program's threads see it.
#pragma once

#include "frontends/preload/shim/engine.h"
#include "frontends/preload/shim/kernel.h"
#include "frontends/preload/shim/socket.h"

namespace dts::preload {

// These must not have the lock. Their caller has entered the socket.

// Before a call that found the gate shut: starts whatever is due. It may wait for a hand-back by
// another process, and for DTS_PRELOAD_WAIT if `may_wait`.
void prepare_call(Socket& socket, bool may_wait);
// Returns once the kernel socket has the stream. With a `reason`, it keeps it.
void hand_back(Socket& socket, const char* reason);

// The same two, for a caller that has not entered it.
void enter_and_prepare(Socket& socket, bool may_wait);
void keep_in_kernel(Socket& socket, const char* reason);

// Returns when `done`, which runs under the lock. For the rare waits that have no waker.
template <typename Done>
void await(Done done) {
  for (long pause_ns = 20'000;; pause_ns = std::min(2 * pause_ns, 2'000'000L)) {
    if (const ShimLock guard; done()) return;
    const timespec pause{0, pause_ns};
    kernel::call(SYS_nanosleep, &pause, 0);
  }
}

// The same for what the clerk must do. It gives up, and returns false, if that thread is stuck: on
// a lock of the program's allocator, say, which a signal handler has interrupted.
template <typename Done>
bool await_io_thread(Done done) {
  TimePoint deadline = kNever;
  bool finished = false;
  await([&] {
    if (finished = done(); finished) return true;
    const Duration limit = 2 * engine::settings.hand_back_max + std::chrono::seconds(10);
    deadline = std::min(deadline, kernel::now() + limit);
    return kernel::now() >= deadline;
  });
  return finished;
}

// The rest need the lock.

// Another process holds it too.
bool is_shared(const Socket& socket);
// It is to be tried after the usual amount of traffic.
void begin_counting(Socket& socket);
// `users` is how many of those in its gate are the caller.
void try_to_borrow(Socket& socket, unsigned users, const EpollEntry* rearmed = nullptr);
// After any call of its loan: spreads the news, and ends the loan if it is over.
void sync_with_stream(Socket& socket);
// Gives up an attempt that has not become a loan. `again` allows a later one.
void give_up(Socket& socket, const char* reason, bool again);
// While a process execs or exits.
void suspend_borrowing(bool suspended);

}  // namespace dts::preload
