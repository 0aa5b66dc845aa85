// Moves a socket from plain TCP to borrowed and back. The program's threads do most of this,
// because it needs the program's descriptors.
#pragma once

#include "frontends/preload/shim/engine.h"
#include "frontends/preload/shim/kernel.h"
#include "frontends/preload/shim/socket.h"

namespace dts::preload {

// Call the next two without the lock, and between Socket::enter() and leave().

// Runs before a call that could not go straight to the kernel. It starts an upgrade or begins
// borrowing if either is due. It may wait for an ancestor process to hand the socket back, and, if
// `may_wait`, for DTS_PRELOAD_WAIT.
void prepare_call(Socket& socket, bool may_wait);
// Returns once the kernel socket has the stream. With a `reason`, the socket is never borrowed
// again.
void hand_back(Socket& socket, const char* reason);

// prepare_call() and hand_back(), for a caller that has not called Socket::enter().
void enter_and_prepare(Socket& socket, bool may_wait);
void keep_in_kernel(Socket& socket, const char* reason);

// Polls `done` under the lock, with short sleeps between tries, until it returns true. This is for
// the rare waits that no other thread signals.
template <typename Done>
void await(Done done) {
  for (long pause_ns = 20'000;; pause_ns = std::min(2 * pause_ns, 2'000'000L)) {
    if (const ShimLock guard; done()) return;
    const timespec pause{0, pause_ns};
    kernel::call(SYS_nanosleep, &pause, 0);
  }
}

// As await(), for a condition that the I/O thread must bring about. It returns false after a long
// timeout, because that thread can be stuck: for example on a lock of the program's allocator,
// whose holder a signal handler has interrupted.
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

// Whether another process holds the socket too, after a fork.
bool is_shared(const Socket& socket);
// Starts counting a newly connected socket's traffic towards its first upgrade.
void begin_counting(Socket& socket);
// Borrows a socket in stage kConnected, unless another thread is in a call on it. `users` is 1 if
// the caller has entered the socket, and otherwise 0. `rearmed` is as for can_mute().
void try_to_borrow(Socket& socket, unsigned users, const EpollEntry* rearmed = nullptr);
// Call this after using the socket's stream. It wakes the threads that the stream has events or
// messages for, and returns the socket to the kernel if the stream is over.
void sync_with_stream(Socket& socket);
// Detaches the socket from its upgrade, if any, and leaves it on plain TCP. `again` allows another
// upgrade after more traffic.
void give_up(Socket& socket, const char* reason, bool again);
// Keeps sockets from being borrowed while the process execs or exits. Calls nest.
void suspend_borrowing(bool suspended);

}  // namespace dts::preload
