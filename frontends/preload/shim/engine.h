// Loads the engine, starts the shim's thread, and passes descriptors to it.
//
// That thread has a descriptor table of its own, as have those that it starts. So nothing that the
// program closes, duplicates or forks can touch a descriptor of dts.
#pragma once

#include <atomic>

#include "frontends/preload/engine_api.h"
#include "frontends/preload/shim/table.h"

namespace dts::preload::engine {

// These three must not have the lock.
//
// Reads the config and the key, which a server may be unable to once it has dropped its privileges.
void load();
// False if it cannot be yet. The thread then runs `serve`, with null if there is no engine.
bool start(void (*serve)(EngineApi*));
// fork() and exit() must not fall inside the loading of a library.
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
void mention_problem();  // Once.
bool running();
extern constinit EngineApi::Settings settings;

// Wakes the thread, unless it is awake anyway.
void wake();
void set_asleep(bool asleep);
extern constinit std::atomic<bool> wake_requested;

// Puts the thread's own descriptor for the same file in `*engine_fd`, at its next receive_fds().
[[nodiscard]] bool pass_fd(int fd, int* engine_fd);
void receive_fds();

// In a forked child, which has no such thread.
void after_fork_in_child();
// Whether the process that this one was forked from still has its own.
bool ancestor_lives();

}  // namespace dts::preload::engine
