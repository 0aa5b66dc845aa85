// Measures one connection for a drill: its traffic, its stalls and a sample of its latencies.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include "base/time.h"
#include "dts/admin/control/messages.h"

namespace dts::runtime {

// Turns readings of a session's counters into the numbers of a control::Sample. It times one
// operation at a time. The ConnectionDrill owns it, and only the worker's thread calls it.
class DrillMetrics {
 public:
  struct Reading {
    std::uint64_t posted = 0;
    std::uint64_t retired = 0;
    std::uint64_t bytes = 0;
    bool waiting = false;  // Work is held up by the path or by the peer's library.
  };

  explicit DrillMetrics(const Reading& first) : last_(first) {}

  // The next operation is about to be posted.
  void before_post(TimePoint now, std::uint64_t posted) {
    if (!timed_ && now >= time_next_at_) timed_ = {posted + 1, now};
    tentative_ |= waiting_since_ == kNever;
    waiting_since_ = std::min(waiting_since_, now);
  }

  void read(TimePoint now, const Reading& reading, control::Sample& sample) {
    const bool progress = reading.retired != last_.retired || reading.bytes != last_.bytes;
    sample.operations += reading.retired - last_.retired;
    sample.bytes += reading.bytes - last_.bytes;

    // A post of receives alone waits for nothing.
    if (tentative_ && reading.posted == last_.posted) waiting_since_ = kNever;
    if (timed_ && reading.posted < timed_->number) timed_.reset();
    tentative_ = false;

    if (waiting_since_ != kNever)
      sample.stall_max = std::max(sample.stall_max, now - waiting_since_);
    if (progress) moved_at_ = now;
    waiting_since_ = !reading.waiting ? kNever : progress ? now : std::min(waiting_since_, now);

    if (timed_ && reading.retired >= timed_->number) {
      if (sample.latencies.size() < control::kSampledEventsMax) {
        sample.latencies.push_back(now - timed_->posted_at);
      }
      time_next_at_ = timed_->posted_at + kTimingInterval;
      timed_.reset();
    }
    last_ = reading;
  }

  bool moved_since(TimePoint then) const { return moved_at_ >= then; }

 private:
  static constexpr Duration kTimingInterval = std::chrono::milliseconds(1);

  struct Timed {
    std::uint64_t number;
    TimePoint posted_at;
  };

  Reading last_;
  TimePoint waiting_since_ = kNever;
  bool tentative_ = false;  // The wait began with a post, which may have started nothing.
  TimePoint moved_at_{};
  std::optional<Timed> timed_;
  TimePoint time_next_at_{};
};

}  // namespace dts::runtime
