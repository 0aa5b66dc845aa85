// Loads the engine library, starts the shim's I/O thread, and passes descriptors to that thread.
//
// The I/O thread has a private descriptor table, which the threads that it starts share. So nothing
// that the program closes, duplicates or forks can touch a descriptor of dts.
#pragma once

#include <atomic>

#include "frontends/preload/engine_api.h"
#include "frontends/preload/shim/table.h"

namespace dts::preload::engine {

// Use the next three without the ShimLock.
//
// load() reads the config and the key. It runs at listen(), because a server may be unable to read
// them once it has dropped its privileges.
void load();
// Starts the I/O thread, which runs `serve` with the engine, or with null if the engine failed.
// False means that the thread cannot be started yet, and the caller should try again later.
bool start(void (*serve)(EngineApi*));
// A scope guard that waits for the engine library to finish loading, and keeps a load from
// starting. A fork() or exit() in the middle of a dlopen() is unsafe.
class LoadingLock {
 public:
  LoadingLock();
  ~LoadingLock();

 private:
  bool locked_;
};

// The rest need the lock.

// Why this process can borrow nothing, or null.
const char* problem();
void set_problem(const char* reason);
void mention_problem();  // Logs the problem, the first time only.
bool running();
extern constinit EngineApi::Settings settings;

// Wakes the I/O thread. It costs a system call only if that thread is asleep.
void wake();
void set_asleep(bool asleep);
extern constinit std::atomic<bool> wake_requested;

// Sends a copy of `fd` to the I/O thread. That thread's next receive_fds() stores the copy's number
// in `*engine_fd`.
[[nodiscard]] bool pass_fd(int fd, int* engine_fd);
void receive_fds();

// A forked child has no I/O thread.
void after_fork_in_child();
// Whether the I/O thread of the process that this one was forked from is still alive.
bool ancestor_lives();

}  // namespace dts::preload::engine
