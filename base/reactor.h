// One thread's descriptors and timers, behind one epoll descriptor.
#pragma once

#include <sys/epoll.h>

#include <array>
#include <csignal>
#include <cstdint>
#include <ctime>
#include <functional>
#include <memory>

#include "base/time.h"
#include "dts/error.h"

namespace dts {

// An event loop. Each worker owns one, and runs it from poll(). Only post(), wake() and
// wait() may be called while another thread uses it.
//
// Watches and timers must not outlive their reactor. A callback may destroy any watch or timer, but
// may destroy its own only as its last act. If a callback throws std::bad_alloc, the reactor drops
// the exception and goes on with the next callback.
class Reactor {
 public:
  // What a forked child does with the reactor's descriptors, and with those that it watches.
  enum class InChild : std::uint8_t { kKeep, kClose };

  // The descriptors that one wait found ready. The kernel rotates them, so none starves.
  class Ready {
    friend class Reactor;
    std::array<epoll_event, 64> events_;
    int count_ = 0;
    std::uint64_t changes_ = 0;
  };

  static Result<std::unique_ptr<Reactor>> create(InChild in_child = InChild::kKeep);
  ~Reactor();

  // The time of the last update_now(). Reading it is free.
  const TimePoint& now() const { return now_; }
  void update_now() {
    timespec time;  // What Clock::now() reads, with one call fewer.
    clock_gettime(CLOCK_MONOTONIC, &time);
    now_ = TimePoint(std::chrono::seconds(time.tv_sec) + Duration(time.tv_nsec));
  }

  // Runs the callbacks of ready descriptors and what was posted. Waits until `deadline` at most,
  // and never past the next timer; after a wait it updates now(). Returns whether anything ran.
  bool run_descriptors(TimePoint deadline);
  // The same in three steps, for a thread that lets others use the reactor while it waits. wait()
  // ends for a timer only after arm_fd(). `signal_mask`, if any, is the thread's while it sleeps.
  void begin_wait(Ready& ready) const;
  void wait(Ready& ready, TimePoint deadline, const sigset_t* signal_mask = nullptr) const;
  void end_wait(Ready& ready);
  // Runs the timers that are due at now(). One that a callback arms runs in a later call.
  // Makes no system call. Returns whether any ran.
  bool run_timers();
  TimePoint next_timer() const;
  // False only if run_timers() would do nothing.
  bool may_have_timers_due() const { return now_ >= no_timer_before_; }

  // For a caller that sleeps in an epoll of its own: readable when run_descriptors() has work,
  // and, after arm_fd(), also when the next timer is due.
  int fd() const;
  void arm_fd();

  // Whether the caller is a signal handler that has interrupted this reactor's wait.
  bool is_waiting_on_this_thread() const;
  // Whether this thread was the latest to call run_descriptors().
  bool was_run_by_this_thread() const;

  void post(std::function<void()> task);
  void wake();

 private:
  friend class Watch;
  friend class Timer;
  struct State;
  explicit Reactor(std::unique_ptr<State> state);
  void collect(Ready& ready) const;
  bool dispatch(Ready& ready);

  std::unique_ptr<State> state_;
  TimePoint now_;
  TimePoint no_timer_before_ = kNever;
};

// Runs a callback on the reactor's thread while a descriptor is ready (level-triggered). Stop the
// watch before closing the descriptor.
class Watch {
 public:
  using Callback = std::function<void(std::uint32_t epoll_events)>;

  Watch(Reactor& reactor, Callback callback);
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;
  ~Watch();

  Result<> start(int fd, std::uint32_t epoll_events);
  void change(std::uint32_t epoll_events);  // Free when nothing changes.
  void stop();

 private:
  friend class Reactor;
  Reactor& reactor_;
  Callback callback_;
  int fd_ = -1;
  std::uint32_t events_ = 0;
};

// A one-shot timer, whose callback runs on the reactor's thread. Arming it does not allocate, and
// destroying it cancels it.
class Timer {
 public:
  Timer(Reactor& reactor, std::function<void()> callback);
  Timer(const Timer&) = delete;
  Timer& operator=(const Timer&) = delete;
  ~Timer();

  void arm(TimePoint due);  // Replaces any earlier setting. kNever cancels.
  void cancel() { arm(kNever); }
  TimePoint due() const { return due_; }  // kNever unless armed.

 private:
  friend class Reactor;
  struct Node;
  Reactor& reactor_;
  std::unique_ptr<Node> node_;
  TimePoint due_ = kNever;
};

}  // namespace dts
