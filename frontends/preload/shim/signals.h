// Wraps the program's signal handlers in a trampoline that defers a signal while its thread holds
// the ShimLock. A handler can therefore use any socket without deadlocking.
#pragma once

#include <csignal>

#include "frontends/preload/shim/shim_lock.h"

namespace dts::preload {

int install_handler(int number, const struct sigaction* action, struct sigaction* old);
// Wraps the handler that libc's signal() has just installed. `old` is what signal() returned; the
// result is what the program should see in its place.
sighandler_t adopt_handler(int number, sighandler_t old);

// Tells an emulated blocking call whether a signal handler has run on its thread since the call
// began, so that it can return EINTR as the kernel would. It lives on that thread's stack.
class Interruptions {
 public:
  bool any() const { return this_thread.handled != seen_; }
  // As any(), but ignores a handler that was installed with SA_RESTART.
  bool any_without_restart();

 private:
  unsigned seen_ = this_thread.handled;
};

}  // namespace dts::preload
