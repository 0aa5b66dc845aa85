#include "frontends/preload/shim/epoll_wait.h"

#include <climits>

#include "frontends/preload/shim/borrow.h"
#include "frontends/preload/shim/engine.h"
#include "frontends/preload/shim/signals.h"

namespace dts::preload {
namespace {

// While borrowed sockets are ready, the kernel is asked about the others this often.
constexpr Duration kAskInterval = std::chrono::microseconds(10);

// In a forked child, a muted entry belongs to a socket that the parent has borrowed. This waits for
// the parent to hand each of them back.
void take_over_members(const EpollSet& set) {
  if (const ShimLock guard; engine::running() || set.muted == 0) return;
  for (int fd = 0; fd < table::end; ++fd) {
    Socket* socket = table::at<Socket>(fd);
    if (const ShimLock guard; socket == nullptr || find_entry(*socket, set, fd) == nullptr)
      continue;
    enter_and_prepare(*socket, false);
  }
}

long ask_kernel(int fd, std::span<epoll_event> events, Duration wait, const sigset_t* mask) {
  const auto ms = std::chrono::ceil<std::chrono::milliseconds>(
      std::min<Duration>(wait, std::chrono::hours(24)));
  const int saved = errno;
  const int count = libc::epoll_pwait(fd, events.data(), static_cast<int>(events.size()),
                                      wait == kForever ? -1 : static_cast<int>(ms.count()), mask);
  const int failure = std::exchange(errno, saved);
  return count < 0 ? -failure : static_cast<long>(drop_own_events(events.first(count)));
}

}  // namespace

std::size_t drop_own_events(std::span<epoll_event> events) {
  std::size_t kept = 0;
  for (const epoll_event& event : events) {
    if (event.data.u64 != kOwnEvent) events[kept++] = event;
  }
  return kept;
}

void watch_set(EpollSet& set) {
  take_over_members(set);
  const ShimLock guard;
  deferred_work::run();
  if (!set.watched.exchange(true)) update_wake_fd(set);
}

int control_epoll(int set_fd, int operation, int fd, epoll_event* interest) {
  if (EpollSet* inner = table::find<EpollSet>(fd)) watch_set(*inner);
  Socket* socket = table::find<Socket>(fd);
  const bool adds = operation == EPOLL_CTL_ADD || operation == EPOLL_CTL_MOD;
  if (socket == nullptr || (adds ? interest == nullptr : operation != EPOLL_CTL_DEL)) {
    return libc::epoll_ctl(set_fd, operation, fd, interest);
  }
  EpollSet* set = table::at<EpollSet>(set_fd);
  if (adds && set == nullptr) {
    keep_in_kernel(*socket, "it is in an epoll set that the shim did not see made");
  } else if (adds && (interest->events & EPOLLEXCLUSIVE) != 0) {
    keep_in_kernel(*socket, "it is in an epoll set with EPOLLEXCLUSIVE");
  } else if (adds && socket->diverted()) {
    enter_and_prepare(*socket, false);
  }
  if (set == nullptr) return libc::epoll_ctl(set_fd, operation, fd, interest);
  long result = 0;
  bool muted = false;
  {
    const ShimLock guard;
    sync_with_stream(*socket);
    if (adds && socket->state.stage == Socket::Stage::kConnected) {
      try_to_borrow(*socket, 0,
                    operation == EPOLL_CTL_MOD ? find_entry(*socket, *set, fd) : nullptr);
    }
    muted = socket->diverted();
    result = control(*set, set_fd, operation, *socket, fd, interest);
  }
  if (result == -ENOSPC && muted) {
    keep_in_kernel(*socket, "the shim could not add its eventfd to an epoll set");
    return control_epoll(set_fd, operation, fd, interest);
  }
  return static_cast<int>(kernel::as_libc(result));
}

long wait_slowly(EpollSet& set, int fd, std::span<epoll_event> events, TimePoint deadline,
                 const sigset_t* mask) {
  take_over_members(set);
  const Interruptions interruptions;
  Spinner spinner;
  while (true) {
    std::span<epoll_event> for_kernel = events;
    Duration wait{};
    bool ready = false;
    bool spins = false;
    {
      const ShimLock guard;
      deferred_work::run();
      const TimePoint now = kernel::now();
      if (ready = has_ready(set); ready) {
        // Split the array, so that borrowed and kernel descriptors cannot starve each other.
        for_kernel = events.first(events.size() == 1 ? ++set.turns % 2 : events.size() / 2);
        if (for_kernel.empty() || now - set.kernel_asked_at < kAskInterval) {
          const std::size_t count = collect_ready(set, events);
          update_wake_fd(set);
          return static_cast<long>(count);
        }
      } else if (now < deadline && !interruptions.any() && !(spins = spinner.should_spin())) {
        wait = deadline == kNever ? kForever : deadline - now;
        if (set.has_wake_fd) wait = std::min(wait, set.wake_fd.sleep_max());
      }
      set.notified = false;
      set.sleepers += wait != Duration::zero();
    }
    if (spins) spinner.spin(deadline);
    const long from_kernel = ask_kernel(fd, for_kernel, wait, ready ? nullptr : mask);
    const ShimLock guard;
    set.sleepers -= wait != Duration::zero();
    set.notified = false;
    set.kernel_asked_at = kernel::now();
    const std::size_t first = std::max(from_kernel, 0L);
    const std::size_t count = first + collect_ready(set, events.subspan(first));
    update_wake_fd(set);
    if (count != 0) return static_cast<long>(count);
    if (from_kernel < 0) return from_kernel;
    if (interruptions.any()) return -EINTR;
    if (set.kernel_asked_at >= deadline) return 0;
  }
}

}  // namespace dts::preload
