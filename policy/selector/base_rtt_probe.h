// Measures the active path's round trip with none of this end's own work queued on it.
#pragma once

#include <algorithm>
#include <chrono>
#include <optional>

#include "base/time.h"

namespace dts::policy {

// A connection with a deep pipeline cannot see added network delay behind its own queue. It only
// loses part of its goodput, just as it would on a busy host. Holding new work back for three round
// trips empties the queue, and tells the two cases apart. PathProber owns and drives this class.
class BaseRttProbe {
 public:
  // `delay`, the round trip under load, sets the time limit.
  void begin(TimePoint now, Duration delay) {
    rounds_left_ = kRounds;
    least_ = kForever;
    until_ = now + std::min(2 * kRounds * delay, kTimeMax);
    again_at_ = now + kInterval;
  }
  void on_round(Duration elapsed) {
    if (rounds_left_ == 0) return;
    --rounds_left_;
    least_ = std::min(least_, elapsed);
  }

  bool may_begin(TimePoint now) const { return now >= again_at_; }
  bool under_way(TimePoint now) const { return rounds_left_ != 0 && now < until_; }
  TimePoint until() const { return until_; }
  // The result, from the last round until the next measurement may begin.
  std::optional<Duration> round_trip(TimePoint now) const {
    if (rounds_left_ != 0 || may_begin(now)) return std::nullopt;
    return least_;
  }

 private:
  static constexpr unsigned kRounds = 3;
  static constexpr Duration kTimeMax = std::chrono::milliseconds(500);
  static constexpr Duration kInterval = std::chrono::seconds(1);

  unsigned rounds_left_ = 0;
  Duration least_{};
  TimePoint until_{};
  TimePoint again_at_{};
};

}  // namespace dts::policy
