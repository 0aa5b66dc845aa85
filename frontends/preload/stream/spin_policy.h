// Decides whether the helper polls before it sleeps.
#pragma once

#include <algorithm>
#include <chrono>

#include "base/time.h"

namespace dts::preload {

// Waking a process that sleeps costs more than relaying a short message. So after it has had work,
// the helper polls for a while, but only as long as that tends to find more, and leaves the
// processor to anything else that wants it for long.
class SpinPolicy {
 public:
  static constexpr unsigned kSkipsMax = 64;
  // A spin that ends this late has lost the processor to another task, which keeps it for a whole
  // time slice. A sleeper would have been woken ahead of that task.
  static constexpr Duration kLate = std::chrono::microseconds(500);
  // The rest after that is this many times as long, so such delays take 1% of the time at most.
  static constexpr int kRestRatio = 100;
  static constexpr Duration kRestMax = std::chrono::seconds(1);

  explicit SpinPolicy(Duration length) : length_(length) {}

  bool is_spinning() const { return until_ != TimePoint(); }

  // Call it after each poll.
  void on_polled(TimePoint now, bool found_work) {
    if (is_spinning() && (found_work || now >= until_)) end_spin(now);
    if (!found_work || length_ == Duration() || now < rests_until_) return;
    if (skips_left_ != 0) {
      --skips_left_;
    } else {
      until_ = now + length_;
    }
  }

 private:
  void end_spin(TimePoint now) {
    const Duration overrun = now - until_;
    until_ = {};
    if (overrun >= kLate) rests_until_ = now + std::min(kRestRatio * overrun, kRestMax);
    // The first two misses cost nothing, since a short wait and a long one often alternate.
    misses_ = overrun < Duration() ? 0 : std::min(2 * misses_ + 1, 4 * kSkipsMax);
    skips_left_ = misses_ / 4;
  }

  const Duration length_;
  TimePoint until_{};
  TimePoint rests_until_{};
  unsigned misses_ = 0;  // Doubles with each spin in a row that finds nothing in time.
  unsigned skips_left_ = 0;
};

}  // namespace dts::preload
