// What becomes of borrowed sockets when the program closes one, forks, execs or exits.
#pragma once

#include "frontends/preload/shim/fork_shared.h"
#include "frontends/preload/shim/socket.h"

namespace dts::preload {

// What close() has to wait for, with SO_LINGER.
struct LingerWait {
  UpgradeId upgrade = 0;
  TimePoint linger_until{};
};

// This process has let go of its last descriptor for it. It needs the lock.
LingerWait on_last_close(Socket& socket);

// The rest must not have the lock.

// For pthread_atfork(). A fork sends nothing and waits for no peer.
void before_fork();
void after_fork_in_parent();
void after_fork_in_child();

// Hands back what a new program would inherit.
void before_spawn();
// And all else, since the engine is about to go. after_failed_exec() undoes that.
void before_exec();
void after_failed_exec();
// daemon() ends the parent unseen.
void before_daemon();
void after_daemon(bool is_child);

// exit() flushes such a stream last of all, so the sockets are handed back for it, not closed.
void on_cookie_stream();
// Returns once every peer has, or will get from the kernel, all that was written.
void before_exit();
// A call found its socket closed. If that was by before_exit(), it must never return.
void block_if_exiting();

}  // namespace dts::preload
