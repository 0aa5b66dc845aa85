#include "frontends/preload/shim/waiters.h"

#include <sys/eventfd.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "frontends/preload/shim/engine.h"
#include "frontends/preload/shim/kernel.h"

namespace dts::preload {
namespace {

constexpr Duration kBlindSleep = std::chrono::milliseconds(5);

// Each takes one of the program's descriptors for good.
constexpr unsigned kBellsMax = 24;

unsigned bells_open = 0;
Waiter* pool = nullptr;
Waiter* watchers = nullptr;
std::atomic<unsigned> news_count = 0;

}  // namespace

Duration WakeFd::trusted_for() const {
  return fd() >= 0 && engine_fd_ >= 0 ? kForever : kBlindSleep;
}

bool WakeFd::open() {
  if (fd() >= 0) return true;
  engine_fd_ = -1;
  rung_ = false;
  if (near_.adopt(kernel::call(SYS_eventfd2, 0, EFD_CLOEXEC | EFD_NONBLOCK)) &&
      !engine::pass(fd(), &engine_fd_)) {
    near_.close();
  }
  return fd() >= 0;
}

void WakeFd::ring() {
  rung_ = true;
  const int own = this_thread.is_engine ? engine_fd_ : fd();
  if (own >= 0) ShimLock::ring_later(own);
}

void WakeFd::silence(bool heard) {
  std::uint64_t count = 0;
  // A ring that is still on its way is silenced the next time.
  if (rung_ || heard) rung_ = kernel::call(SYS_read, fd(), &count, sizeof(count)) < 0;
}

Waiter* Waiter::take() {
  if (pool != nullptr) return std::exchange(pool, pool->next_);
  Waiter* made = heap::make<Waiter>();
  if (made != nullptr) sem_init(&made->semaphore_, 0, 0);
  return made;
}

void Waiter::give_back() { next_ = std::exchange(pool, this); }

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
  if (bell.fd() < 0 && bells_open < kBellsMax && bell.open()) ++bells_open;
  next_ = std::exchange(watchers, this);
}

void Waiter::stop_watching() {
  leave(watchers);
  watched_.reset();
}

void wake_waiters(Socket& socket) {
  news_count.store(news_count.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
  for (Waiter* each = std::exchange(socket.state.waiters, nullptr); each != nullptr;
       each = each->next_) {
    ShimLock::post_later(each->semaphore_);
  }
  for (Waiter* each = watchers; each != nullptr; each = each->next_) {
    if (!each->watched_[Waiter::bit_of(socket)]) continue;
    each->watched_.reset();
    each->bell.ring();
  }
}

void forget_waiters() { watchers = nullptr; }

bool Spinner::should_spin() {
  if (engine::settings.spin == Duration::zero()) return false;
  const TimePoint now = kernel::now();
  until_ = std::min(until_, now + engine::settings.spin);
  news_seen_ = news_count.load(std::memory_order_relaxed);
  return now < until_;
}

void Spinner::spin(TimePoint deadline) const {
  while (news_count.load(std::memory_order_relaxed) == news_seen_ &&
         kernel::now() < std::min(until_, deadline)) {
  }
}

}  // namespace dts::preload
