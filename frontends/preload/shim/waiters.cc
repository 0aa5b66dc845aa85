#include "frontends/preload/shim/waiters.h"

#include <sys/eventfd.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "frontends/preload/shim/engine.h"
#include "frontends/preload/shim/kernel.h"

namespace dts::preload {
namespace {

constexpr Duration kFallbackInterval = std::chrono::milliseconds(5);

// Each WakeFd takes a descriptor in the program's table for good.
constexpr unsigned kWakeFdsMax = 24;

unsigned wake_fds_open = 0;
Waiter* pool = nullptr;
Waiter* watchers = nullptr;
std::atomic<unsigned> event_count = 0;

}  // namespace

Duration WakeFd::sleep_max() const {
  return fd() >= 0 && engine_fd_ >= 0 ? kForever : kFallbackInterval;
}

bool WakeFd::open() {
  if (fd() >= 0) return true;
  engine_fd_ = -1;
  notified_ = false;
  if (program_fd_.adopt(kernel::call(SYS_eventfd2, 0, EFD_CLOEXEC | EFD_NONBLOCK)) &&
      !engine::pass_fd(fd(), &engine_fd_)) {
    program_fd_.close();
  }
  return fd() >= 0;
}

void WakeFd::notify() {
  notified_ = true;
  const int own = this_thread.is_engine ? engine_fd_ : fd();
  if (own >= 0) ShimLock::notify_later(own);
}

void WakeFd::clear(bool was_readable) {
  std::uint64_t count = 0;
  // If a notification is still on its way, the read fails, and the next clear() consumes it.
  if (notified_ || was_readable)
    notified_ = kernel::call(SYS_read, fd(), &count, sizeof(count)) < 0;
}

Waiter* Waiter::take() {
  if (pool != nullptr) return std::exchange(pool, pool->next_);
  Waiter* made = heap::make<Waiter>();
  if (made != nullptr) sem_init(&made->semaphore_, 0, 0);
  return made;
}

void Waiter::release() { next_ = std::exchange(pool, this); }

void Waiter::await(Socket& socket) { next_ = std::exchange(socket.state.waiters, this); }

// A post that comes late makes some later sleep end early, which every sleeper allows for.
int Waiter::sleep(std::optional<TimePoint> deadline) {
  const int saved = errno;
  const timespec until = kernel::to_timespec(deadline.value_or(kNever).time_since_epoch());
  const int result =
      deadline ? sem_clockwait(&semaphore_, CLOCK_MONOTONIC, &until) : sem_wait(&semaphore_);
  const int failure = std::exchange(errno, saved);
  return result == 0 ? 0 : -failure;
}

void Waiter::withdraw(Socket& socket) { leave(socket.state.waiters); }

void Waiter::leave(Waiter*& list) {
  Waiter** at = &list;
  while (*at != nullptr && *at != this) at = &(*at)->next_;
  if (*at != nullptr) *at = next_;
}

std::size_t Waiter::bit_of(const Socket& socket) {
  return reinterpret_cast<std::uintptr_t>(&socket) / std::bit_ceil(sizeof(Socket)) % kBits;
}

void Waiter::start_watching() {
  if (wake_fd.fd() < 0 && wake_fds_open < kWakeFdsMax && wake_fd.open()) ++wake_fds_open;
  next_ = std::exchange(watchers, this);
}

void Waiter::stop_watching() {
  leave(watchers);
  watched_.reset();
}

void wake_waiters(Socket& socket) {
  event_count.store(event_count.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
  for (Waiter* each = std::exchange(socket.state.waiters, nullptr); each != nullptr;
       each = each->next_) {
    ShimLock::post_later(each->semaphore_);
  }
  for (Waiter* each = watchers; each != nullptr; each = each->next_) {
    if (!each->watched_[Waiter::bit_of(socket)]) continue;
    each->watched_.reset();
    each->wake_fd.notify();
  }
}

void forget_waiters() { watchers = nullptr; }

bool Spinner::should_spin() {
  if (engine::settings.spin == Duration::zero()) return false;
  const TimePoint now = kernel::now();
  until_ = std::min(until_, now + engine::settings.spin);
  events_seen_ = event_count.load(std::memory_order_relaxed);
  return now < until_;
}

void Spinner::spin(TimePoint deadline) const {
  while (event_count.load(std::memory_order_relaxed) == events_seen_ &&
         kernel::now() < std::min(until_, deadline)) {
  }
}

}  // namespace dts::preload
