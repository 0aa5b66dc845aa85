// What the tests of the path selector's parts share.
#pragma once

#include <gtest/gtest.h>

#include <array>
#include <chrono>
#include <cstdint>

#include "policy/selector/selector_tick.h"

namespace dts::policy {

// The two measuring parts, for a connection whose two paths are up.
class SelectorFixture : public testing::Test {
 protected:
  static constexpr PathIndex kPrimary = 0;
  static constexpr PathIndex kFallback = 1;
  static constexpr Performance kHealthy{100e6, std::chrono::milliseconds(1)};
  static constexpr Performance kCongested{10e6, std::chrono::milliseconds(10)};

  SelectorFixture() {
    prober_.on_up(kPrimary);
    prober_.on_up(kFallback);
  }

  // Clears `actions_` for a new tick.
  SelectorTick tick() {
    actions_ = {};
    return {now_, active_, prober_, traffic_, actions_};
  }

  // Runs traffic on the active path for so many windows.
  void carry(const Performance& performance, int windows) {
    traffic_.add(active_, now_, {true, bytes_moved_, performance.delay});
    for (int i = 0; i < windows; ++i) {
      now_ += GoodputSampler::kLength;
      bytes_moved_ += static_cast<std::uint64_t>(performance.bytes_per_s / 10);
      traffic_.add(active_, now_, {true, bytes_moved_, performance.delay});
    }
  }

  void congest() {
    carry(kHealthy, 10);
    carry(kCongested, 4);
  }

  // As if another member of the peer group had just measured `path`.
  void share_sample(PathIndex path, const BandwidthSample& sample) {
    shared_[path].reading = sample;
    shared_[path].read_at = now_;
  }

  TimePoint now_{std::chrono::hours(1)};
  PathIndex active_ = kPrimary;
  std::uint64_t bytes_moved_ = 0;
  std::array<SharedPathState, 2> shared_;
  PathProber prober_{std::array{&shared_[0], &shared_[1]}, /*jitter=*/1};
  TrafficMonitor traffic_{2};
  SelectorActions actions_;
};

}  // namespace dts::policy
