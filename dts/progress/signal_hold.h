// Keeps the application's signal handlers from running on a thread for a while.
#pragma once

#include <pthread.h>

#include <csignal>
#include <initializer_list>

namespace dts::progress {

// kLeave saves two system calls in each call, for a front end that promises nothing of an exit()
// from a signal handler.
enum class Signals : bool { kHold, kLeave };

// A handler that calls exit() never returns to the code that it has interrupted. If that was a
// worker's, its state may be half changed, and its sends cannot be delivered. So a caller holds
// signals back while it works. A Lock owns it, and only that Lock's thread calls it.
class SignalHold {
 public:
  explicit SignalHold(Signals signals) : holds_(signals == Signals::kHold) {}

  void begin() {
    if (holds_) pthread_sigmask(SIG_BLOCK, &held_signals(), &callers_mask_);
  }
  void end() const {
    if (holds_) pthread_sigmask(SIG_SETMASK, &callers_mask_, nullptr);
  }
  // The mask that begin() found, or null if it has changed nothing.
  const sigset_t* callers_mask() const { return holds_ ? &callers_mask_ : nullptr; }

 private:
  // A fault that is blocked kills the process, and a profiler must see where the time goes.
  static const sigset_t& held_signals() {
    static const sigset_t signals = [] {
      sigset_t set;
      sigfillset(&set);
      for (const int number : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS, SIGPROF}) {
        sigdelset(&set, number);
      }
      return set;
    }();
    return signals;
  }

  const bool holds_;
  sigset_t callers_mask_;
};

}  // namespace dts::progress
