// The program's epoll_ctl() and epoll_wait(). None of this may have the lock.
#pragma once

#include "frontends/preload/shim/deferred_work.h"
#include "frontends/preload/shim/epoll_set.h"
#include "frontends/preload/shim/kernel.h"

namespace dts::preload {

// As libc's.
int control_epoll(int set_fd, int operation, int fd, epoll_event* interest);
// Someone waits for the set itself.
void watch_set(EpollSet& set);

// Gives the count or the negated error number.
long wait_slowly(EpollSet& set, int fd, std::span<epoll_event> events, TimePoint deadline,
                 const sigset_t* mask);
std::size_t drop_own_events(std::span<epoll_event> events);

// `real` is libc's call. A socket may be borrowed while it sleeps.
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
