#include "policy/selector/traffic_monitor.h"

#include "policy/selector/selector_fixture.h"

namespace dts::policy {
namespace {

using namespace std::chrono_literals;

class TrafficMonitorTest : public SelectorFixture {
 protected:
  const TrafficHistory& history_ = traffic_.history(kPrimary);
};

TEST_F(TrafficMonitorTest, CongestionTakesFourWindowsOfHighDelayAndLowGoodput) {
  carry(kHealthy, 10);
  carry(kCongested, 3);
  EXPECT_FALSE(history_.congestion.congested());
  carry(kCongested, 1);
  EXPECT_TRUE(history_.congestion.congested());
  EXPECT_EQ(history_.baseline.delay, kHealthy.delay);
}

TEST_F(TrafficMonitorTest, ASlowReceiverIsNotCongestion) {
  carry(kHealthy, 10);
  carry({kCongested.bytes_per_s, kHealthy.delay}, 10);
  EXPECT_FALSE(history_.congestion.degraded());
}

TEST_F(TrafficMonitorTest, AnIdleConnectionHasNoGoodputAndIsNotCongested) {
  congest();
  EXPECT_DOUBLE_EQ(traffic_.bytes_per_s(now_), kCongested.bytes_per_s);
  traffic_.add(kPrimary, now_ += 1s, {false, bytes_moved_});
  EXPECT_EQ(traffic_.bytes_per_s(now_), 0);
  EXPECT_FALSE(history_.congestion.congested());
}

TEST_F(TrafficMonitorTest, CongestionThatSoonComesBackKeepsItsBaseline) {
  congest();
  carry({200e6, 2ms}, 50);
  carry(kCongested, 4);
  EXPECT_TRUE(history_.congestion.congested());
  EXPECT_EQ(history_.baseline.delay, kHealthy.delay);
}

TEST_F(TrafficMonitorTest, WhatACongestedPathGaveIsKeptUntilTheConnectionReturns) {
  congest();
  traffic_.on_left_congested(kPrimary);
  traffic_.on_entered(kFallback, now_);
  EXPECT_EQ(history_.when_left.value().delay, kCongested.delay);
  traffic_.on_entered(kPrimary, now_);
  EXPECT_FALSE(history_.when_left);
  EXPECT_GT(history_.settling_until, now_);
}

}  // namespace
}  // namespace dts::policy
