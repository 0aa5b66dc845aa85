// Smooths the samples of a round-trip time.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>

#include "base/time.h"

namespace dts::policy {

// Gives the minimum and the median of the last five samples. An average would not do, because one
// pause of either host would distort it for a long time.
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
