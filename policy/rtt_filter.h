// The last few samples of a delay.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>

#include "base/time.h"

namespace dts::policy {

// Order statistics, because one pause of either end would spoil an average for long.
class RttFilter {
 public:
  void add(Duration sample) {
    samples_[count_++ % samples_.size()] = sample;
    std::array sorted = samples_;
    const std::size_t size = std::min(count_, sorted.size());
    std::sort(sorted.begin(), sorted.begin() + size);
    least_ = sorted[0];
    median_ = sorted[(size - 1) / 2];
  }

  // Zero with no samples.
  Duration least() const { return least_; }
  Duration median() const { return median_; }

 private:
  std::array<Duration, 5> samples_{};
  std::size_t count_ = 0;
  Duration least_{};
  Duration median_{};
};

}  // namespace dts::policy
