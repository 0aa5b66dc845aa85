// Decides when a path that was left has been good for long enough to be trusted again.
#pragma once

#include <algorithm>
#include <chrono>

#include "base/time.h"

namespace dts::policy {

struct HoldDown {
  Duration first = std::chrono::seconds(2);
  Duration longest = std::chrono::seconds(16);
};

// The hold-down is a run of good probes with no gap, so a path that keeps flapping never serves it.
// A path that was left through no fault of its own needs just one good probe.
class HoldDownTimer {
 public:
  // The connection has left the path because of a fault, or for congestion.
  void on_left(const HoldDown& limits, TimePoint now) {
    const bool flapped = hold_ != Duration() && now - entered_at_ < kFlapMemory * limits.longest;
    hold_ = std::max(limits.first, flapped ? std::min(2 * hold_, limits.longest) : Duration());
    in_doubt_ = true;
    restart();
  }
  void on_entered(TimePoint now) {
    entered_at_ = now;
    in_doubt_ = false;
  }

  void on_good_probe(TimePoint now) {
    good_since_ = std::min(good_since_, now);
    good_at_ = now;
  }
  void restart() { good_since_ = kNever; }

  // It has been trusted again, and failed soon after.
  bool relapsed(const HoldDown& limits) const { return in_doubt_ && hold_ > limits.first; }

  // `stretch`, from 1, spreads the returns of many connections.
  bool served(double stretch, TimePoint now) const {
    if (good_since_ == kNever || now - good_at_ > kProofLife) return false;
    return !in_doubt_ || good_at_ - good_since_ >= hold_ * stretch;
  }

 private:
  // A stay of this many longest hold-downs wipes the record.
  static constexpr int kFlapMemory = 2;
  static constexpr Duration kProofLife = std::chrono::milliseconds(500);

  Duration hold_{};
  bool in_doubt_ = false;
  TimePoint entered_at_{};
  TimePoint good_since_ = kNever;
  TimePoint good_at_{};
};

}  // namespace dts::policy
