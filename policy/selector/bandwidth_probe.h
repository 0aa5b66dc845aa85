// Measures a standby's round trip and rate, with rounds of filler that the peer answers.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <optional>

#include "base/time.h"
#include "policy/rtt_filter.h"
#include "policy/shared_path_state.h"

namespace dts::policy {

// One measurement, which PathProber owns and drives. A few empty rounds give the round trip. Then
// the filler doubles until a round is long enough to time. Only that last round counts, so neither
// a token bucket's burst nor TCP's slow start distorts the rate.
class BandwidthProbe {
 public:
  static constexpr std::size_t kRoundBytesMax = std::size_t{2} << 20;

  // The filler for the next round.
  std::size_t round_bytes() const {
    return round_ < kEmptyRounds ? 0 : kRoundBytesMin << (round_ - kEmptyRounds);
  }

  // Returns the result after the last round. `tail` is the part of `elapsed` after the last filler
  // had left.
  std::optional<BandwidthSample> on_round(Duration elapsed, Duration tail) {
    const std::size_t bytes = round_bytes();
    ++round_;
    if (bytes == 0) {
      round_trips_.add(elapsed);
      return std::nullopt;
    }
    const Duration round_trip = round_trips_.median();
    const Duration transfer_time = std::max(elapsed - round_trip, elapsed / 2) + Duration(1);
    if (bytes < kRoundBytesMax && (bytes == kRoundBytesMin || transfer_time < kRoundTimeMin)) {
      return std::nullopt;
    }
    return BandwidthSample{
        round_trip,
        static_cast<double>(bytes) / std::chrono::duration<double>(transfer_time).count(),
        (bytes == kRoundBytesMax || 2 * tail < elapsed) && 2 * tail <= 3 * round_trip};
  }

 private:
  static constexpr unsigned kEmptyRounds = 3;
  static constexpr std::size_t kRoundBytesMin = std::size_t{64} << 10;
  static constexpr Duration kRoundTimeMin = std::chrono::milliseconds(40);

  unsigned round_ = 0;
  RttFilter round_trips_;
};

}  // namespace dts::policy
