#include "policy/selector/path_prober.h"

#include "policy/selector/selector_fixture.h"

namespace dts::policy {
namespace {

using namespace std::chrono_literals;

class PathProberTest : public SelectorFixture {
 protected:
  std::optional<BandwidthSample> measure(PathProber::Movers movers = PathProber::Movers::kFew) {
    return prober_.measure_bandwidth(kFallback, movers, now_, tick().actions);
  }
};

TEST_F(PathProberTest, ARoundIsTimedOnceAndIsLostWithItsLink) {
  prober_.start_round(kFallback, 0, now_, actions_);
  EXPECT_EQ(prober_.on_round(kFallback, false, now_ + 3ms, 3ms), 3ms);
  EXPECT_FALSE(prober_.on_round(kFallback, false, now_ + 4ms, 4ms));
  prober_.start_round(kFallback, 0, now_, actions_);
  prober_.on_down(kFallback);
  EXPECT_FALSE(prober_.has_round_out(kFallback));
}

TEST_F(PathProberTest, MeasuresTheRoundTripAndTheRateWithBoundedFiller) {
  std::size_t filler = 0;
  while (!measure()) {
    const std::size_t bytes = actions_.rounds[kFallback].value();
    filler += bytes;
    const Duration elapsed = 1ms + bytes * 1ns;
    EXPECT_FALSE(prober_.on_round(kFallback, false, now_ += elapsed, elapsed));
  }
  EXPECT_EQ(measure()->round_trip, 1ms);
  EXPECT_NEAR(measure()->bytes_per_s, 1e9, 1e6);
  EXPECT_LE(filler, 4U << 20);
}

TEST_F(PathProberTest, OneMemberOfAGroupMeasuresAtATime) {
  PathProber other(std::array{&shared_[0], &shared_[1]}, 1);
  other.measure_bandwidth(kFallback, PathProber::Movers::kFew, now_, actions_);
  measure();
  EXPECT_FALSE(actions_.rounds[kFallback]);
  other.stop_measuring(kFallback);
  measure();
  EXPECT_TRUE(actions_.rounds[kFallback]);
}

TEST_F(PathProberTest, OnlyAFewMembersMayMoveOnOneSample) {
  shared_[kFallback].members = 32;
  share_sample(kFallback, {1ms, 1e9});
  for (int i = 0; i < 3; ++i) {
    EXPECT_TRUE(measure());
    prober_.on_move(kFallback);
  }
  EXPECT_FALSE(measure());
  EXPECT_EQ(actions_.next, now_ + 250ms);
  EXPECT_TRUE(measure(PathProber::Movers::kAll));
}

TEST_F(PathProberTest, APathTooSlowToMeasureGetsAVeryPoorSample) {
  measure();
  prober_.on_round(kFallback, false, now_ += 2s, 2s);
  EXPECT_EQ(measure().value().bytes_per_s, 1);
  EXPECT_FALSE(prober_.is_measuring(kFallback));
}

TEST_F(PathProberTest, PoorSamplesPostponeTheNextMeasurement) {
  for (const Duration wait : {250ms, 500ms, 1000ms, 2000ms, 2000ms}) {
    prober_.on_poor_sample(kFallback, now_);
    EXPECT_EQ(prober_.measure_again_at(kFallback), now_ + wait);
  }
  EXPECT_TRUE(prober_.is_persistently_poor(kFallback));
}

TEST_F(PathProberTest, TheBaseRttIsTheShortestOfThreeRoundsWithSendingPaused) {
  prober_.begin_base_rtt(now_, 50ms);
  for (const Duration elapsed : {50ms, 20ms, 30ms}) {
    EXPECT_FALSE(prober_.poll_base_rtt(kPrimary, now_, tick().actions));
    EXPECT_TRUE(actions_.pause);
    prober_.on_round(kPrimary, true, now_ += elapsed, elapsed);
  }
  EXPECT_EQ(prober_.poll_base_rtt(kPrimary, now_, tick().actions), 20ms);
  EXPECT_FALSE(actions_.pause);
}

}  // namespace
}  // namespace dts::policy
