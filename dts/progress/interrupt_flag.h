// How a thread's wait is interrupted.
#pragma once

#include <atomic>
#include <memory>

#include "base/fork.h"

namespace dts::progress {

// One thread's pending interrupt. That thread and its Interrupter handles share ownership.
class InterruptFlag {
 public:
  class Sleeper {
   public:
    virtual void on_interrupt() = 0;  // Async-signal-safe.

   protected:
    ~Sleeper() = default;
  };

  static std::shared_ptr<InterruptFlag> make_for_this_thread();
  // Null unless make_for_this_thread() has been called.
  static InterruptFlag* of_this_thread();

  // Any thread or signal handler may call this. Only the flag's own thread calls the rest.
  void raise();

  bool is_raised() const { return raised_; }
  bool take() { return raised_.exchange(false); }
  // Names whom raise() tells, or null for nobody. It returns the one before, which raise() then
  // no longer uses.
  Sleeper* replace_sleeper(Sleeper* sleeper);

 private:
  std::atomic<bool> raised_ = false;
  std::atomic<Sleeper*> sleeper_ = nullptr;
  std::atomic<int> raising_ = 0;  // Calls of raise() that may still use a sleeper.
  ProcessTag process_;            // A forked child must leave its parent's sleeper alone.
};

}  // namespace dts::progress
