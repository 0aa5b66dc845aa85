// Ends a thread's blocking call early.
#pragma once

#include <memory>

#include "dts/error.h"

namespace dts {

namespace progress {
class InterruptFlag;
}

// A handle to one thread: copies name the same one, and may outlive it.
class Interrupter {
 public:
  static Result<Interrupter> for_this_thread();

  // Makes the thread's call on an Engine, Listener, Connection or Batch fail with kInterrupted,
  // which otherwise has the effect of a timeout. If the thread is not waiting in a call, the next
  // one that has to wait fails instead, so no interrupt is lost. Several count as one.
  //
  // Any thread may call this, and so may a signal handler.
  void interrupt() const noexcept;

 private:
  explicit Interrupter(std::shared_ptr<progress::InterruptFlag> flag) : flag_(std::move(flag)) {}

  std::shared_ptr<progress::InterruptFlag> flag_;
};

}  // namespace dts
