// How the program's threads sleep until a borrowed socket has events. Everything here needs the
// lock, except Waiter::sleep() and Spinner::spin().
#pragma once

#include <poll.h>
#include <semaphore.h>

#include <bitset>

#include "frontends/preload/shim/heap.h"
#include "frontends/preload/shim/socket.h"

namespace dts::preload {

// An eventfd that wakes a program thread from poll() or epoll_wait(). It has a descriptor in both
// tables, so the program's threads and the I/O thread can all notify it. A Waiter or an EpollSet
// owns it, and never closes it.
class WakeFd {
 public:
  // The longest that a thread may sleep on this eventfd. It is short if the eventfd could not be
  // created or has not yet reached the I/O thread, so that the sleeper polls instead.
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

// The semaphore, WakeFd and scratch arrays that one blocking call of the program needs. Waiters
// come from a pool and are never freed. They cannot be on the stack, because a thread that is
// cancelled in its sleep leaves its Waiter on a list.
struct Waiter {
  static Waiter* take();  // Null when there is no memory.
  void release();

  // For a read or a write: await() joins the socket's waiters, and withdraw() leaves them. sleep()
  // returns 0, -EINTR or -ETIMEDOUT. With a deadline, however distant, every signal handler ends
  // the sleep, even one with SA_RESTART, as in the kernel.
  void await(Socket& socket);
  int sleep(std::optional<TimePoint> deadline);
  void withdraw(Socket& socket);

  // For poll() and select(), which sleep in the kernel on `wake_fd` and the program's other
  // descriptors.
  void watch(const Socket& socket) { watched_[bit_of(socket)] = true; }
  void start_watching();  // Also opens wake_fd, unless too many are open.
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

  // The next in the pool, among a socket's waiters, or among the watchers.
  Waiter* next_ = nullptr;
  sem_t semaphore_{};
  // A hash set of sockets. A collision only causes a spurious wake-up.
  std::bitset<kBits> watched_;
};

// Wakes every thread that waits for this socket, whatever event it waits for.
void wake_waiters(Socket& socket);
void forget_waiters();  // In a forked child.

// Lets one blocking call busy-wait for preload.spin before its first sleep. It lives on the calling
// thread's stack.
class Spinner {
 public:
  // Call with the lock after finding nothing to do. Returns whether to spin() instead of sleeping.
  bool should_spin();
  void spin(TimePoint deadline) const;

 private:
  TimePoint until_ = kNever;
  unsigned events_seen_ = 0;
};

}  // namespace dts::preload
