// Work that needs the program's descriptors, and so waits for one of its threads: to begin a loan,
// to end one, and to print.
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
