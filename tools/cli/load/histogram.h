// Durations, in fixed space and to within 1%.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>

#include "base/time.h"

namespace dts::load {

// Counts durations in log-linear buckets. It never allocates, and one thread at a time may call it.
class Histogram {
 public:
  void add(Duration value) {
    const auto count = static_cast<std::uint64_t>(std::max(value, Duration::zero()).count());
    const unsigned shift = std::bit_width(count >> (kBits + 1));
    ++counts_[(std::size_t{shift} << kBits) + (count >> shift)];
    ++total_;
    max_ = std::max(max_, value);
  }

  Duration max() const { return max_; }

  // The least value that `fraction` of the samples do not exceed, rounded up. Zero with no samples.
  Duration quantile(double fraction) const {
    const auto rank = static_cast<std::uint64_t>(std::ceil(fraction * static_cast<double>(total_)));
    std::size_t index = 0;
    for (std::uint64_t seen = counts_[0]; seen < rank;) seen += counts_[++index];
    const std::size_t shift = std::max<std::size_t>(index >> kBits, 1) - 1;
    return std::min(max_, Duration(((index - (shift << kBits) + 1) << shift) - 1));
  }

 private:
  static constexpr unsigned kBits = 7;  // Each power of two has 2^kBits buckets.

  std::array<std::uint64_t, (64 - kBits) << kBits> counts_{};
  std::uint64_t total_ = 0;
  Duration max_{};
};

}  // namespace dts::load
