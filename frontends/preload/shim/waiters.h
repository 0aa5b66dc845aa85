// How a thread sleeps until a borrowed socket has news. But for the sleeps, all needs the lock.
#pragma once

#include <poll.h>
#include <semaphore.h>

#include <bitset>

#include "frontends/preload/shim/heap.h"
#include "frontends/preload/shim/socket.h"

namespace dts::preload {

// An eventfd that both the program's threads and the engine's can ring. It is never closed.
class WakeFd {
 public:
  // The longest sleep that may rely on it: short, if it could not be made or passed.
  Duration sleep_max() const;
  bool open();
  int fd() const { return program_fd_.fd; }
  void notify();
  void clear(bool was_readable = false);

 private:
  InternalFd program_fd_;
  int engine_fd_ = -1;
  bool notified_ = false;
};

// One call's place to sleep. They are pooled, since a cancelled thread never gives its own back.
struct Waiter {
  static Waiter* take();  // Null when there is no memory.
  void release();

  // For a read or a write. The sleep gives 0, -EINTR or -ETIMEDOUT. With a deadline, even a far
  // one, any signal handler ends it, as it does the kernel's.
  void await(Socket& socket);
  int sleep(std::optional<TimePoint> deadline);
  void withdraw(Socket& socket);

  // For poll() and select(), which sleep in the kernel, on `bell` among the rest.
  void watch(const Socket& socket) { watched_[bit_of(socket)] = true; }
  void start_watching();  // Also opens the bell, unless too many are open.
  void stop_watching();
  WakeFd wake_fd;
  heap::Array<pollfd> asked;
  heap::Array<pollfd> selected;
  heap::Array<Socket*> entered;
  heap::Array<std::byte> staged;  // For sendfile().

 private:
  friend void wake_waiters(Socket& socket);
  static constexpr std::size_t kBits = 1024;
  static std::size_t bit_of(const Socket& socket);
  void leave(Waiter*& list);

  Waiter* next_ = nullptr;  // In the pool, of the socket, or among the watchers.
  sem_t semaphore_{};
  std::bitset<kBits> watched_;  // A shared bit only wakes it for nothing.
};

// Wakes those that wait for it, whatever they wait for.
void wake_waiters(Socket& socket);
void forget_waiters();  // In a forked child.

// Lets a call poll for preload.spin before its first sleep.
class Spinner {
 public:
  // With the lock, having found nothing to do: whether to spin() instead of sleeping.
  bool should_spin();
  void spin(TimePoint deadline) const;

 private:
  TimePoint until_ = kNever;
  unsigned events_seen_ = 0;
};

}  // namespace dts::preload
