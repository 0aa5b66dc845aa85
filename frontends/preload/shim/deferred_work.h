// Work that the I/O thread leaves for the program's threads, because it needs the program's
// descriptor table: beginning to borrow a socket, returning one to the kernel, and printing log
// lines. The next wrapped call that sees pending() does it.
#pragma once

#include <atomic>

#include "frontends/preload/shim/socket.h"

namespace dts::preload::deferred_work {

extern constinit std::atomic<bool> any;
inline bool pending() { return any.load(std::memory_order_relaxed); }

// These need the lock.
inline void announce() { any.store(true, std::memory_order_relaxed); }
void add(Socket& socket);
void run();
void drop_all();

}  // namespace dts::preload::deferred_work
