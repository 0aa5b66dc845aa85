#include "dts/progress/progress_engine.h"

#include <algorithm>

#include "base/out_of_memory.h"
#include "base/thread.h"
#include "dts/worker/live_workers.h"

namespace dts::progress {
namespace {

using runtime::CallGate;

// Callers put the timer off twice in each interval, so a shorter one would slow them down.
constexpr Duration kIntervalMin = std::chrono::microseconds(250);
// How often the background thread checks on a poller that sleeps.
constexpr Duration kPollerCheckInterval = std::chrono::milliseconds(250);
// After this many callbacks the thread polls again, so that a stream of them cannot stall it.
constexpr int kCallbacksPerTurn = 64;
constexpr int kYieldsMax = 64;

thread_local Lock* innermost_lock = nullptr;

}  // namespace

// The background thread takes no signals in any case.
Lock::Lock(ProgressEngine& engine, Holder holder)
    : engine_(engine),
      outer_(innermost_lock),
      holder_(holder),
      signals_(holder == Holder::kBackground ? Signals::kLeave : engine.signals_) {
  const bool allowed = engine.can_lock();
  innermost_lock = this;
  if (!allowed) return;
  acquire();
  // The last poll may be long ago, and the detector times a post's answer from the worker's clock.
  if (engine.poller_asleep_ || engine.background_watches_) engine.worker().reactor().update_now();
}

Lock::~Lock() {
  if (held_) leave();
  innermost_lock = outer_;
}

Error Lock::refusal() const {
  if (engine_.worker().gate().has(CallGate::kInherited))
    return catch_out_of_memory(runtime::inherited_error);
  return error_with_fallback(Errc::kUnsupported,
                             "a signal handler or logger has called dts inside another call of dts",
                             "nested call");
}

void Lock::acquire() {
  signals_.begin();
  lock();
}

void Lock::release() {
  unlock();
  signals_.end();
}

// `held_` covers the mutex on both sides, so that a signal handler never waits for its own thread.
void Lock::lock() {
  held_ = true;
  std::atomic_signal_fence(std::memory_order_seq_cst);
  engine_.lock();
}

void Lock::unlock() {
  engine_.unlock();
  std::atomic_signal_fence(std::memory_order_seq_cst);
  held_ = false;
}

void Lock::leave() {
  if (holder_ == Holder::kCaller) engine_.hand_over(*this);
  engine_.rearm_poller();
  release();
}

ProgressEngine::ProgressEngine(runtime::OwnedWorker worker, Client& client,
                               CallbackThread callback_thread, Signals signals,
                               Duration interval_max)
    : worker_(std::move(worker)),
      client_(client),
      callback_thread_(callback_thread),
      signals_(signals),
      interval_(std::clamp(worker_->config().detect_floor / 4, kIntervalMin, interval_max)) {}

Result<> ProgressEngine::start() {
  if (Result<> opened = timer_.open(); !opened) return opened;
  auto thread = start_thread("dts-engine", [this] { run_in_background(); });
  if (!thread) return thread.error();
  thread_ = std::move(*thread);
  return {};
}

void ProgressEngine::stop() {
  if (thread_.joinable()) {
    {
      const Lock lock(*this, Lock::Holder::kStopper);
      stopping_ = true;
      timer_.fire();
    }
    thread_.join();
  }
  worker_.reset();
}

// The lock.

bool ProgressEngine::can_lock() const {
  for (const Lock* lock = innermost_lock; lock != nullptr; lock = lock->outer_) {
    if (&lock->engine_ == this && lock->held_) return false;
  }
  return !worker_->gate().has(CallGate::kInherited);
}

void ProgressEngine::lock() {
  if (!mutex_.try_lock()) {
    ++contenders_;
    mutex_.lock();
    --contenders_;
  }
  if (worker_->gate().enter() != 0) [[unlikely]]
    on_alert();
}

void ProgressEngine::unlock() {
  worker_->gate().leave();
  mutex_.unlock();
}

void ProgressEngine::on_alert() {
  if (!worker_->gate().has(CallGate::kExiting)) return worker_->notify_revocations();
  unlock();
  runtime::live_workers::hold_unless_exiting_thread();
  mutex_.lock();
  if (!std::exchange(exited_, true)) client_.on_exit();
}

// A mutex is not fair, so a thread that never has to sleep would keep the others out for ever. A
// thread that is exiting waits too, though not on the mutex.
void ProgressEngine::let_others_in(Lock& lock) {
  if (contenders_ == 0 && !worker_->gate().has(CallGate::kExiting)) return;
  lock.release();
  for (int i = 0; i < kYieldsMax && contenders_ != 0; ++i) std::this_thread::yield();
  lock.acquire();
}

void ProgressEngine::let_signals_in(Lock& lock) {
  lock.release();
  lock.acquire();
}

// Callers that wait.

void ProgressEngine::progress() {
  worker_->progress();
  client_.on_progress();
}

void ProgressEngine::poll() {
  if (poller_ == nullptr) progress();
}

void ProgressEngine::begin_wait(Waiter& waiter) {
  waiter.begin(worker_->reactor());
  waiters_.push_back(waiter);
  // A signal handler that calls exit() runs destructors on top of its thread's own wait.
  if (poller_ != nullptr && poller_->thread_ == waiter.thread_) {
    poller_ = nullptr;
    poller_asleep_ = false;
  }
}

void ProgressEngine::take_turn(Lock& lock, Waiter& waiter, TimePoint deadline) {
  if (poller_ == nullptr) poller_ = &waiter;
  const bool may_sleep =
      !waiter.is_interrupted() && (deadline == kNever || Clock::now() < deadline);
  if (poller_ != &waiter) {
    if (may_sleep) lock.unlocked([&] { waiter.sleep(deadline); });
  } else if (may_sleep && worker_->prepare_to_wait()) {
    sleep_as_poller(lock, deadline);
  } else {
    progress();
    let_others_in(lock);
  }
}

void ProgressEngine::sleep_as_poller(Lock& lock, TimePoint deadline) {
  const Waiter* const self = poller_;
  if (std::exchange(background_watches_, false)) timer_.fire();
  put_timer_off_for_sleep();
  Reactor& reactor = worker_->reactor();
  Reactor::Ready ready;
  reactor.begin_wait(ready);
  const TimePoint began = worker_->last_poll();
  poller_asleep_ = true;
  poller_woken_ = false;
  // The wait itself lets signals in, which saves two system calls.
  lock.unlock();
  reactor.wait(ready, deadline, lock.signals_.callers_mask());
  lock.lock();
  if (poller_ != self) return;
  poller_asleep_ = false;
  worker_->progress_after_wait(ready);
  last_sleep_ = worker_->last_poll() - began;
  client_.on_progress();
}

// The system call delays nothing now, as it would between a message and its reply.
void ProgressEngine::put_timer_off_for_sleep() {
  const TimePoint wakes_at = worker_->last_poll() + std::min(last_sleep_, interval_);
  if (timer_.due() >= wakes_at + interval_ / 2) return;
  timer_.set(wakes_at + (last_sleep_ < 2 * interval_ ? interval_ : kPollerCheckInterval));
}

Errc ProgressEngine::check_limits(Waiter& waiter, TimePoint deadline) {
  if (waiter.take_interrupt()) return Errc::kInterrupted;
  return deadline != kNever && Clock::now() >= deadline ? Errc::kTimedOut : Errc::kOk;
}

void ProgressEngine::end_wait(Waiter& waiter) {
  waiter.unlink();
  waiter.end();
  if (poller_ == &waiter) poller_ = nullptr;
  if (poller_ == nullptr && !waiters_.empty()) waiters_.front().wake();
}

void ProgressEngine::wake(Waiter& waiter) {
  if (&waiter == poller_) {
    wake_poller();
  } else if (waiter.is_linked()) {
    waiter.wake();
  }
}

void ProgressEngine::rearm_poller() {
  if (poller_asleep_ && !poller_woken_ && !worker_->prepare_to_wait()) wake_poller();
}

void ProgressEngine::wake_poller() {
  if (poller_asleep_ && !std::exchange(poller_woken_, true)) wake_reactor();
}

// The background thread.

// A caller is about to leave the engine to itself.
void ProgressEngine::hand_over(Lock& lock) {
  const Duration delay = std::min(std::exchange(takeover_delay_, kForever), interval_);
  if (poller_ != nullptr) return;
  if (lock.keeps_timer_ && !background_watches_ && timer_.is_soon(worker_->last_poll(), delay)) {
    return;
  }
  TimePoint now = Clock::now();
  // Calls that never wait put the timer off, so they must poll in the background thread's place.
  const bool polls = now - worker_->last_poll() >= interval_ / 2;
  if (polls) {
    progress();
    now = Clock::now();
  }
  callers_active_ = async_calls_ == 0 && (background_watches_ || timer_.has_fired());
  if (background_watches_) {
    if (!worker_->prepare_to_wait()) timer_.fire();
  } else if (async_calls_ != 0 && waiters_.empty()) {
    timer_.fire();
  } else if (timer_.due() < now + delay / 4 || !timer_.is_soon(now, delay)) {
    timer_.set(now + delay);
    now = Clock::now();  // The caller was not away during that system call.
  }
  last_handover_ = {now, last_handover_.count + 1};
  if (polls) let_others_in(lock);
}

void ProgressEngine::run_in_background() {
  Lock lock(*this, Lock::Holder::kBackground);
  while (!stopping_) {
    timer_.expire(Clock::now());
    if (background_may_poll()) {
      progress();
      let_others_in(lock);
    } else if (poller_ != nullptr && timer_.due() == kNever) {
      stand_in_for_poller();
    }
    const bool runs_callbacks = callback_thread_ == CallbackThread::kBackground;
    if (runs_callbacks) run_callbacks(lock);
    // Callers that have become active are about to poll for themselves.
    if (std::exchange(callers_active_, false) && poller_ == nullptr) {
      timer_.expire(Clock::now());
      timer_.set(Clock::now() + interval_);
    }
    if (poller_ != nullptr && timer_.due() == kNever)
      timer_.set(Clock::now() + kPollerCheckInterval);
    const bool watches = background_may_poll();
    if (stopping_ || (runs_callbacks && !callbacks_.empty())) continue;
    if (watches && !exited_ && !worker_->prepare_to_wait()) continue;
    background_watches_ = watches;
    const int fd = watches && !exited_ ? worker_->fd() : -1;
    lock.unlocked([&] { timer_.wait(fd); });
    background_watches_ = false;
  }
}

bool ProgressEngine::background_may_poll() const {
  return poller_ == nullptr && (async_calls_ != 0 || timer_.due() == kNever);
}

// The poller's thread may be held in a signal handler, which may even wait for another caller.
void ProgressEngine::stand_in_for_poller() {
  if (Clock::now() - worker_->last_poll() < kPollerCheckInterval / 2) return;
  progress();
  poller_woken_ = false;  // That poll may have consumed its wake-up.
  wake_poller();
}

void ProgressEngine::queue(std::shared_ptr<Callback> callback) {
  callbacks_.push(std::move(callback));
  if (callback_thread_ == CallbackThread::kBackground &&
      std::this_thread::get_id() != thread_.get_id()) {
    timer_.fire();
  }
}

void ProgressEngine::run_callbacks(Lock& lock) {
  for (int i = 0; i < kCallbacksPerTurn && !callbacks_.empty(); ++i) {
    running_callback_ = true;
    // What a callback owns is the application's too, so it is destroyed without the lock.
    lock.unlocked([callback = callbacks_.pop()]() mutable {
      callback->run();
      callback.reset();
    });
    running_callback_ = false;
  }
}

}  // namespace dts::progress
