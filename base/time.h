// The time types. Code that must not read a clock takes a TimePoint named `now`.
#pragma once

#include <algorithm>
#include <chrono>
#include <ctime>

namespace dts {

using Clock = std::chrono::steady_clock;
using Duration = std::chrono::nanoseconds;
using TimePoint = std::chrono::time_point<Clock, Duration>;

inline constexpr TimePoint kNever = TimePoint::max();
inline constexpr Duration kForever = Duration::max();

// `now + wait`, stopping at kNever instead of overflowing.
constexpr TimePoint after(TimePoint now, Duration wait) {
  return wait >= kNever - now ? kNever : now + wait;
}

inline timespec to_timespec(Duration duration) {
  const auto seconds = std::chrono::duration_cast<std::chrono::seconds>(duration);
  return {seconds.count(), (duration - seconds).count()};
}

// A time limit that counts only the time in which its owner was running. The owner should call
// has_run_out() by next_check(). A later call means that the process was stopped or busy, so the
// delay is not counted against the limit.
class WaitLimit {
 public:
  WaitLimit() = default;  // Never runs out.
  WaitLimit(TimePoint now, Duration limit) : step_(limit / kLooks), left_(limit), looked_at_(now) {}

  bool has_run_out(TimePoint now) {
    if (left_ == kForever) return false;
    left_ -= std::clamp(now, looked_at_, next_check()) - looked_at_;
    looked_at_ = now;
    return left_ == Duration();
  }
  TimePoint next_check() const { return after(looked_at_, std::min(step_, left_)); }
  Duration left() const { return left_; }

 private:
  static constexpr int kLooks = 8;

  Duration step_ = kForever;
  Duration left_ = kForever;
  TimePoint looked_at_{};
};

}  // namespace dts
