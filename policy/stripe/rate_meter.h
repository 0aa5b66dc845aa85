// Measures the rate at which one link confirms chunks.
#pragma once

#include <chrono>
#include <cstdint>

#include "base/time.h"

namespace dts::policy {

// It counts only the time in which the link has chunks out, so a link that is given little does not
// look slow for that.
class RateMeter {
 public:
  // The link has been given a chunk, and had none. The time counts from the next start_clock().
  void on_busy() { is_busy_ = true; }
  void start_clock(TimePoint now) {
    if (is_busy_ && busy_since_ == kNever) busy_since_ = counted_to_ = now;
  }
  void on_confirmed(std::uint64_t bytes, TimePoint now, bool stays_busy) {
    total_ += bytes;
    if (busy_since_ != kNever) {
      bytes_ += static_cast<double>(bytes);
      time_ += now - counted_to_;
    }
    counted_to_ = now;
    // Old samples fade as new ones come.
    for (; bytes_ > kBytesMax || time_ > kTimeMax; time_ /= 2) bytes_ /= 2;
    is_busy_ = stays_busy;
    if (!stays_busy) busy_since_ = kNever;
  }

  // Zero until measured.
  double bytes_per_s() const { return time_.count() > 0 ? bytes_ / time_.count() : 0; }
  std::uint64_t total_bytes() const { return total_; }
  TimePoint busy_since() const { return busy_since_; }
  TimePoint last_sample_at() const { return counted_to_; }

 private:
  static constexpr double kBytesMax = 16 << 20;
  static constexpr std::chrono::milliseconds kTimeMax{400};

  bool is_busy_ = false;
  TimePoint busy_since_ = kNever;
  TimePoint counted_to_{};
  double bytes_ = 0;
  std::chrono::duration<double> time_{};
  std::uint64_t total_ = 0;
};

}  // namespace dts::policy
