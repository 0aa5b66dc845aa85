#include "policy/detector/heartbeat_scheduler.h"

#include <gtest/gtest.h>

#include <set>

namespace dts::policy {
namespace {

using namespace std::chrono_literals;
using enum HeartbeatScheduler::PathRole;

// The shared heartbeat is 1 s, and a connection's own is 8 s.
constexpr DetectorSettings kSettings{.session_timeout = 60s};

class HeartbeatSchedulerTest : public testing::Test {
 protected:
  Duration wait(HeartbeatScheduler& scheduler, HeartbeatScheduler::PathRole role = kActiveIdle) {
    return scheduler.next_ping(path_, role, now_) - now_;
  }

  TimePoint now_{1h};
  SharedPathState shared_{.members = 1};
  PathLiveness path_{.shared = &shared_, .up = true, .alive_at = now_, .asked_at = now_};
  HeartbeatScheduler leader_{kSettings, /*leads=*/true, &shared_};
  HeartbeatScheduler follower_{kSettings, /*leads=*/false, &shared_};
};

TEST_F(HeartbeatSchedulerTest, TheFollowerWaitsLongerThanTheLeader) {
  EXPECT_EQ(wait(leader_), 1s);
  EXPECT_EQ(wait(follower_), 1500ms);
}

TEST_F(HeartbeatSchedulerTest, FourHeartbeatsFitInTheShorterTimeout) {
  EXPECT_EQ(HeartbeatScheduler({.session_timeout = 2s}, true, nullptr).interval(), 500ms);
  EXPECT_EQ(HeartbeatScheduler({.pause_timeout = 1s}, true, nullptr).interval(), 250ms);
}

TEST_F(HeartbeatSchedulerTest, ANewLinkIsPingedAtOnce) {
  path_.asked_at = {};
  EXPECT_EQ(wait(leader_, kStandby), 0s);
}

TEST_F(HeartbeatSchedulerTest, ABusyPathIsSampledOftenUnlessALargeGroupIsSlow) {
  path_.round_trips.add(20ms);
  EXPECT_EQ(wait(follower_, kActiveBusy), 50ms);
  shared_.members = kLargeGroup;
  EXPECT_EQ(wait(follower_, kActiveBusy), 160ms);
}

TEST_F(HeartbeatSchedulerTest, OtherMembersPingsPostponeTheSharedHeartbeatButNotTheOwn) {
  shared_.last_activity_at = now_ + 3s;
  EXPECT_EQ(wait(leader_), 4s);
  shared_.last_activity_at = now_ + 20s;
  EXPECT_EQ(wait(leader_), 8s);
}

TEST_F(HeartbeatSchedulerTest, OneMemberOfALargeGroupWakesUntilItsClaimLapses) {
  shared_.members = kLargeGroup;
  EXPECT_LE(wait(leader_), 1s);
  EXPECT_EQ(wait(follower_), 12s);
  path_.alive_at = now_ += 2s;
  EXPECT_EQ(wait(follower_), 1500ms);
}

TEST_F(HeartbeatSchedulerTest, AHugeGroupPingsStandbysLessOftenUnlessAPingIsOut) {
  shared_.members = 256;
  wait(leader_);
  EXPECT_EQ(wait(follower_, kStandby), 48s);
  path_.ping_at = now_;
  EXPECT_EQ(wait(follower_, kStandby), 12s);
}

TEST_F(HeartbeatSchedulerTest, ALargeGroupsOwnHeartbeatsFallInto64Slots) {
  shared_.members = 200;
  shared_.last_activity_at = now_ + 1h;
  std::set<Duration> waits;
  for (std::uint32_t i = 0; i < shared_.members; ++i) {
    HeartbeatScheduler member(kSettings, /*leads=*/true, &shared_);
    waits.insert(wait(member));
  }
  EXPECT_EQ(waits.size(), 64U);
  EXPECT_LE(*waits.rbegin(), 8s);
}

}  // namespace
}  // namespace dts::policy
