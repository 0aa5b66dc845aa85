// Flap damping: decides when a path that was left has worked for long enough to be used again.
#pragma once

#include <algorithm>
#include <chrono>

#include "base/time.h"

namespace dts::policy {

// The config keys `hold_down` and `hold_down_max`.
struct HoldDown {
  Duration first = std::chrono::seconds(2);
  Duration longest = std::chrono::seconds(16);
};

// The hold-down is an unbroken run of good probes, so a path that keeps flapping never completes
// it. Its length doubles each time that the path fails soon after a return. A path that was left
// through no fault of its own needs just one good probe. FailbackPolicy owns one for each path.
class HoldDownTimer {
 public:
  // The connection has left the path because of a fault, or for congestion.
  void on_left(const HoldDown& limits, TimePoint now) {
    const bool flapped = hold_ != Duration() && now - entered_at_ < kFlapMemory * limits.longest;
    hold_ = std::max(limits.first, flapped ? std::min(2 * hold_, limits.longest) : Duration());
    held_down_ = true;
    restart();
  }
  void on_entered(TimePoint now) {
    entered_at_ = now;
    held_down_ = false;
  }

  void on_good_probe(TimePoint now) {
    good_since_ = std::min(good_since_, now);
    good_at_ = now;
  }
  void restart() { good_since_ = kNever; }

  // Whether traffic returned to the path, and soon had to leave it again.
  bool has_flapped(const HoldDown& limits) const { return held_down_ && hold_ > limits.first; }

  // `jitter`, a factor from 1 up, spreads the returns of many connections.
  bool is_complete(double jitter, TimePoint now) const {
    if (good_since_ == kNever || now - good_at_ > kProbeAgeMax) return false;
    return !held_down_ || good_at_ - good_since_ >= hold_ * jitter;
  }

 private:
  // The doubling starts afresh once a path has been in use for this many times `hold_down_max`.
  static constexpr int kFlapMemory = 2;
  // The latest good probe must be at most this old.
  static constexpr Duration kProbeAgeMax = std::chrono::milliseconds(500);

  Duration hold_{};
  bool held_down_ = false;
  TimePoint entered_at_{};
  TimePoint good_since_ = kNever;
  TimePoint good_at_{};
};

}  // namespace dts::policy
