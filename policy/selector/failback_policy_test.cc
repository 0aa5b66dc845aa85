#include "policy/selector/failback_policy.h"

#include "policy/selector/selector_fixture.h"

namespace dts::policy {
namespace {

using namespace std::chrono_literals;

constexpr HoldDown kHoldDown{1s, 2s};

// The connection is on the fallback, and the primary answers each probe after `probe_time_`.
class FailbackPolicyTest : public SelectorFixture {
 protected:
  void leave_primary() {
    policy_.on_left(kPrimary, now_);
    policy_.on_entered(active_ = kFallback, now_);
    traffic_.on_entered(kFallback, now_);
  }

  // In whole seconds, or kForever if there is no return within `limit`.
  Duration time_to_return(Duration limit) {
    const TimePoint start = now_;
    while (now_ - start < limit) {
      if (sample_) share_sample(kPrimary, *sample_);
      if (policy_.propose(tick())) return std::chrono::floor<std::chrono::seconds>(now_ - start);
      for (const PathIndex path : {kFallback, kPrimary}) {
        if (!actions_.rounds[path]) continue;
        const bool is_active = path == active_;
        const TimePoint at = now_ + (is_active ? 1ms : probe_time_);
        policy_.on_round(path, is_active, prober_.on_round(path, is_active, at, {}).value(), at);
      }
      loaded_ ? carry({50e6, 2ms}, 1) : void(now_ += 200ms);
    }
    return kForever;
  }

  Duration probe_time_ = 1ms;
  bool loaded_ = false;
  std::optional<BandwidthSample> sample_;
  FailbackPolicy policy_{kHoldDown, 2, /*jitter=*/1};
};

TEST_F(FailbackPolicyTest, APathThatWasLeftThroughNoFaultNeedsOneProbe) {
  policy_.on_entered(active_ = kFallback, now_);
  EXPECT_FALSE(policy_.passes_hold_down(kPrimary, tick()));
  EXPECT_TRUE(actions_.full_size[kPrimary]);
  prober_.on_round(kPrimary, false, now_ += 1ms, 1ms);
  policy_.on_round(kPrimary, false, 1ms, now_);
  EXPECT_TRUE(policy_.passes_hold_down(kPrimary, tick()));
}

TEST_F(FailbackPolicyTest, TheHoldDownDoublesUpToItsLimitAndALongStayResetsIt) {
  for (const Duration expected : {1s, 2s, 2s}) {
    leave_primary();
    EXPECT_EQ(time_to_return(10s), expected);
    policy_.on_entered(active_ = kPrimary, now_);
  }
  now_ += 2 * kHoldDown.longest;
  leave_primary();
  EXPECT_EQ(time_to_return(10s), 1s);
}

TEST_F(FailbackPolicyTest, ALateProbeRestartsTheHoldDown) {
  leave_primary();
  EXPECT_EQ(time_to_return(800ms), kForever);
  probe_time_ = 150ms;
  EXPECT_EQ(time_to_return(200ms), kForever);
  probe_time_ = 1ms;
  EXPECT_EQ(time_to_return(800ms), kForever);
  EXPECT_EQ(time_to_return(1s), 0s);
}

TEST_F(FailbackPolicyTest, UnderLoadADeadPathMustMeasureAQuarterOfTheRate) {
  leave_primary();
  loaded_ = true;
  sample_ = {1ms, 12e6};
  EXPECT_EQ(time_to_return(3s), kForever);
  sample_ = {1ms, 13e6};
  EXPECT_LE(time_to_return(10s), 2s);
}

TEST_F(FailbackPolicyTest, APathThatMeasuresPoorlyIsTriedAnywayButLessAndLessOften) {
  loaded_ = true;
  sample_ = {1ms, 12e6};
  for (const Duration wait : {2 * kHoldDown.longest, 8 * kHoldDown.longest}) {
    leave_primary();
    EXPECT_EQ(time_to_return(wait), kForever);
    EXPECT_LE(time_to_return(10s), 5s);
    policy_.on_entered(active_ = kPrimary, now_);
  }
}

TEST_F(FailbackPolicyTest, AfterCongestionTheDelayMustBeBackNearItsBaseline) {
  congest();
  traffic_.on_left_congested(kPrimary);
  leave_primary();
  loaded_ = true;
  sample_ = {4ms, 100e6};
  EXPECT_EQ(time_to_return(3s), kForever);
  sample_ = {1ms, 100e6};
  EXPECT_LE(time_to_return(10s), 2s);
}

}  // namespace
}  // namespace dts::policy
