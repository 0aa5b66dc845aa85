// What the background thread sleeps on.
#pragma once

#include "base/fd.h"
#include "base/time.h"
#include "dts/error.h"

namespace dts::progress {

// Says when the background thread takes over. Callers that keep coming put it off, which costs them
// a system call now and then but wakes no thread. The ProgressEngine owns it, and calls all but
// wait() under its lock.
class TakeoverTimer {
 public:
  TakeoverTimer() = default;
  TakeoverTimer(const TakeoverTimer&) = delete;
  TakeoverTimer& operator=(const TakeoverTimer&) = delete;
  ~TakeoverTimer();

  Result<> open();

  TimePoint due() const { return due_; }  // kNever unless it is set.
  // kNever stops it. It is ignored between fire() and the next expire().
  void set(TimePoint due);
  // Wakes the background thread now.
  void fire() { set(kAtOnce); }
  bool has_fired() const { return due_ == kAtOnce; }
  bool is_soon(TimePoint now, Duration delay) const {
    return !has_fired() && due_ <= now + 2 * delay;
  }
  // Stops it, if it is due.
  void expire(TimePoint now);

  // Sleeps until the timer is due or `fd` is readable. `fd` may be -1.
  void wait(int fd) const;

 private:
  static constexpr TimePoint kAtOnce{Duration(1)};

  Fd timer_;
  TimePoint due_ = kNever;
};

}  // namespace dts::progress
