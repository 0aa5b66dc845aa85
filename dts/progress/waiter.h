// A thread that waits in a call.
#pragma once

#include <semaphore.h>

#include <thread>

#include "base/reactor.h"
#include "dts/progress/interrupt_flag.h"
#include "dts/progress/intrusive_list.h"

namespace dts::progress {

// It lives on its thread's stack. If it is the engine's poller it sleeps on the reactor, and
// otherwise on a semaphore of its own. Only the ProgressEngine calls it.
class Waiter final : public ListHook<>, private InterruptFlag::Sleeper {
 public:
  enum class Interrupts : bool { kIgnore, kHonour };

  explicit Waiter(Interrupts interrupts = Interrupts::kHonour) : interrupts_(interrupts) {}
  Waiter(const Waiter&) = delete;
  Waiter& operator=(const Waiter&) = delete;
  ~Waiter() = default;

  void ignore_interrupts() { interrupts_ = Interrupts::kIgnore; }

 private:
  friend class ProgressEngine;

  void begin(Reactor& reactor) {
    reactor_ = &reactor;
    thread_ = std::this_thread::get_id();
    sem_init(&semaphore_, 0, 0);
    flag_ = interrupts_ == Interrupts::kHonour ? InterruptFlag::of_this_thread() : nullptr;
    if (flag_ != nullptr) outer_ = flag_->replace_sleeper(this);
  }
  void end() {
    if (flag_ != nullptr) flag_->replace_sleeper(outer_);
    sem_destroy(&semaphore_);
  }

  bool is_interrupted() const { return flag_ != nullptr && flag_->is_raised(); }
  bool take_interrupt() { return flag_ != nullptr && flag_->take(); }

  // It may return early.
  void sleep(TimePoint deadline) {
    const timespec until = to_timespec(deadline.time_since_epoch());
    deadline == kNever ? sem_wait(&semaphore_)
                       : sem_clockwait(&semaphore_, CLOCK_MONOTONIC, &until);
  }
  void wake() { sem_post(&semaphore_); }
  // An interrupt takes no lock, so it cannot tell where the thread sleeps.
  void on_interrupt() override {
    wake();
    reactor_->wake();
  }

  Interrupts interrupts_;
  Reactor* reactor_ = nullptr;
  std::thread::id thread_;
  InterruptFlag* flag_ = nullptr;
  Sleeper* outer_ = nullptr;  // The wait that a signal handler interrupted to begin this one.
  sem_t semaphore_;
};

}  // namespace dts::progress
