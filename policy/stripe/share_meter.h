// Measures how a connection's striped bytes divide among its paths.
#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <numeric>

#include "base/time.h"
#include "policy/path_index.h"

namespace dts::policy {

class ShareMeter {
 public:
  void add(PathIndex path, std::uint64_t bytes, TimePoint now) {
    if (now - window_at_ >= kWindow) {
      previous_ = now - window_at_ < 2 * kWindow ? window_ : Bytes{};
      window_ = {};
      window_at_ = now;
    }
    window_[path] += bytes;
    totals_[path] += bytes;
  }

  std::uint64_t total_bytes(PathIndex path) const { return totals_[path]; }
  // From 0 to 1, of the last one or two windows. Zero if nothing has been striped since.
  double share(PathIndex path, TimePoint now) const {
    if (now - window_at_ >= 2 * kWindow) return 0;
    const auto sum = [](const Bytes& bytes) { return std::reduce(bytes.begin(), bytes.end()); };
    return static_cast<double>(previous_[path] + window_[path]) /
           static_cast<double>(sum(previous_) + sum(window_));
  }

 private:
  using Bytes = std::array<std::uint64_t, PathSet().size()>;
  static constexpr Duration kWindow = std::chrono::milliseconds(500);

  Bytes totals_{};
  Bytes previous_{};
  Bytes window_{};
  TimePoint window_at_{};
};

}  // namespace dts::policy
