// The program's epoll_ctl() and epoll_wait(). Call these without the lock.
#pragma once

#include "frontends/preload/shim/deferred_work.h"
#include "frontends/preload/shim/epoll_set.h"
#include "frontends/preload/shim/kernel.h"

namespace dts::preload {

// Returns and sets errno as epoll_ctl() does.
int control_epoll(int set_fd, int operation, int fd, epoll_event* interest);
// Call when the program waits for the set's own descriptor, with poll(), select() or another set.
void watch_set(EpollSet& set);

// Merges the events of borrowed sockets with the kernel's. Returns the count or the negated error
// number.
long wait_slowly(EpollSet& set, int fd, std::span<epoll_event> events, TimePoint deadline,
                 const sigset_t* mask);
std::size_t drop_own_events(std::span<epoll_event> events);

// `real` calls libc, which is enough while the set has no borrowed socket. If a socket is borrowed
// during that sleep, the set's WakeFd ends it, and the wait goes on in wait_slowly().
template <typename Real>
int wait_for_events(int fd, epoll_event* events, int room, Duration timeout, const sigset_t* mask,
                    Real real) {
  // The coarse clock is nearly free, and at most this far behind.
  constexpr Duration kCoarseLag = std::chrono::milliseconds(10);
  EpollSet* set = table::find<EpollSet>(fd);
  if (set == nullptr || room <= 0 || events == nullptr) return real();
  const bool timed = timeout != Duration::zero() && timeout != kForever;
  TimePoint start{};
  ++set->sleepers;
  if (set->muted == 0 && !deferred_work::pending()) [[likely]] {
    if (timed) start = kernel::now(CLOCK_MONOTONIC_COARSE) + kCoarseLag;
    const int count = real();
    --set->sleepers;
    if (count <= 0 || !set->ever_had_wake_fd.load(std::memory_order_relaxed)) [[likely]]
      return count;
    if (const std::size_t kept = drop_own_events({events, events + count}); kept != 0) {
      const ShimLock guard;
      set->notified = false;
      update_wake_fd(*set);
      return static_cast<int>(kept);
    }
  } else {
    --set->sleepers;
    if (timed) start = kernel::now();
  }
  const std::span<epoll_event> all(events, room);
  return static_cast<int>(kernel::as_libc(wait_slowly(*set, fd, all, after(start, timeout), mask)));
}

}  // namespace dts::preload
