// What becomes of borrowed sockets when the program closes one, forks, execs or exits.
#pragma once

#include "frontends/preload/shim/fork_shared.h"
#include "frontends/preload/shim/socket.h"

namespace dts::preload {

// The upgrade that close() must wait for because of SO_LINGER, or 0.
struct LingerWait {
  UpgradeId upgrade = 0;
  TimePoint linger_until{};
};

// Call with the lock when this process closes its last descriptor for the socket.
LingerWait on_last_close(Socket& socket);

// Call the rest without the lock.

// For pthread_atfork(). A fork sends nothing and waits for no peer.
void before_fork();
void after_fork_in_parent();
void after_fork_in_child();

// Hands back the sockets that a new program would inherit.
void before_spawn();
// Hands back every socket, since exec destroys the engine. Borrowing is suspended until
// after_failed_exec().
void before_exec();
void after_failed_exec();
// daemon() ends the parent without calling a wrapper, so every socket is handed back first.
void before_daemon();
void after_daemon(bool is_child);

// The program has called fopencookie(). exit() flushes such a stream after the shim's own exit
// handler, and the flush may write to a socket. So before_exit() must hand sockets back instead of
// closing them.
void on_cookie_stream();
// Returns once each peer has all that was written, or will get it from the kernel socket.
void before_exit();
// For a call that found its socket closed. If before_exit() closed it on another thread, this never
// returns, so that the program sees no error that the kernel would not have given.
void block_if_exiting();

}  // namespace dts::preload
