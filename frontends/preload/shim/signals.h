// Puts the shim in front of the program's signal handlers, so that none runs while its thread holds
// the lock. A handler may then use any socket.
#pragma once

#include <csignal>

#include "frontends/preload/shim/shim_lock.h"

namespace dts::preload {

int install_handler(int number, const struct sigaction* action, struct sigaction* old);
// After libc's signal() has installed one and returned `old`. Returns what the program should see.
sighandler_t adopt_handler(int number, sighandler_t old);

// Tells a call that has several steps whether a handler ran between them.
class Interruptions {
 public:
  bool any() const { return this_thread.handled != seen_; }
  // As any(), but for a handler with SA_RESTART.
  bool any_without_restart();

 private:
  unsigned seen_ = this_thread.handled;
};

}  // namespace dts::preload
