// Estimates a link's delay, jitter and queue from its round trips.
#pragma once

#include <algorithm>
#include <chrono>

#include "base/time.h"

namespace dts::transport::datagram {

// LossRecovery owns it, on the worker's thread.
class RttEstimator {
 public:
  // `previous` is the last sample over the same lane, or zero. A queue changes little from one
  // sample to the next, so what does change is jitter.
  void add(TimePoint now, Duration sample, Duration previous) {
    if (!known()) smoothed_ = sample;
    latest_ = sample;
    variation_ += (std::chrono::abs(sample - smoothed_) - variation_) / 4;
    smoothed_ += (sample - smoothed_) / 8;
    if (previous != Duration()) {
      // One pause of the peer must not pass for lasting jitter.
      jitter_ += (std::min(std::chrono::abs(sample - previous), smoothed_) - jitter_) / 16;
    }
    base_.add(now, sample, kBaseLife);
    recent_.add(now, sample, smoothed_);
  }

  bool known() const { return smoothed_ != Duration(); }
  Duration smoothed() const { return smoothed_; }
  Duration latest() const { return latest_; }
  Duration variation() const { return variation_; }
  Duration jitter() const { return jitter_; }
  Duration base() const { return known() ? base_.value() : Duration(); }
  // Even the quickest of the recent packets was held up by more than jitter explains.
  bool shows_queue() const { return !known() || recent_.value() - base() > jitter_ * 3 / 2; }

 private:
  static constexpr Duration kBaseLife = std::chrono::seconds(30);

  // The least sample of the last one or two periods.
  class WindowedMin {
   public:
    void add(TimePoint now, Duration sample, Duration period) {
      if (now >= since_ + period) {
        earlier_ = latest_;
        latest_ = kForever;
        since_ = now;
      }
      latest_ = std::min(latest_, sample);
    }
    Duration value() const { return std::min(earlier_, latest_); }

   private:
    Duration earlier_ = kForever;
    Duration latest_ = kForever;
    TimePoint since_{};
  };

  Duration smoothed_{};
  Duration latest_{};
  Duration variation_{};
  Duration jitter_{};
  WindowedMin base_;
  WindowedMin recent_;
};

}  // namespace dts::transport::datagram
