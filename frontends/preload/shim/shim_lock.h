// The shim's global lock, and its per-thread state.
#pragma once

#include <semaphore.h>

#include <atomic>
#include <cstdint>

namespace dts::preload {

struct ThreadState {
  bool is_engine;   // It has the engine's descriptor table, or is running the engine's code.
  bool holds_lock;  // While this is set, asynchronous signals are deferred.
  bool is_exiting;
  // Nested signal handlers. It stays raised if a handler leaves by longjmp().
  unsigned handler_depth;
  std::uint64_t deferred;  // Signals that are blocked until the lock is released.
  unsigned handled;        // How many handlers have run.
  int last_signal;
};
extern constinit thread_local ThreadState this_thread
    [[gnu::tls_model("initial-exec"), gnu::visibility("hidden")]];

// The call comes from the engine or from the shim itself, not from the program.
inline bool is_own_call() { return this_thread.is_engine || this_thread.holds_lock; }

// A child of vfork() runs on its parent's memory, and must change nothing in it.
bool is_vfork_child();
void note_own_process();
// is_vfork_child() costs a system call, which close() can usually skip while this is false.
extern constinit std::atomic<bool> may_have_vforked;

// A scope guard for the one mutex that protects all of the shim's state. The program's threads and
// the I/O thread all take it. It preserves errno. Code that holds it must not block, allocate from
// the program's heap or call a wrapper.
class ShimLock {
 public:
  ShimLock() { lock(); }
  ShimLock(const ShimLock&) = delete;
  ShimLock& operator=(const ShimLock&) = delete;
  ~ShimLock() { unlock(); }

  static void lock();
  static void unlock();
  static void forget_other_threads();  // In a forked child, with the lock held.

  // These wake a thread only after the lock is released, so that it does not block on the lock at
  // once.
  static void post_later(sem_t& semaphore);
  static void notify_later(int eventfd);
  // Returns once no notify_later() is under way, so that its descriptor may be closed.
  static void await_notifications();
};

}  // namespace dts::preload
