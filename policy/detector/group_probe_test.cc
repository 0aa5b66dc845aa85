// The failure detectors of a large peer group, on simulated time.
#include "policy/group_probe.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <deque>
#include <utility>

#include "policy/detector/failure_detector.h"

namespace dts::policy {
namespace {

using namespace std::chrono_literals;

constexpr std::uint32_t kMembers = 100;
constexpr std::size_t kPaths = 3;
constexpr Duration kStep = 100us;
// Of an operation or a ping on a busy path, most of which is the wait for the workers.
constexpr Duration kBusyRoundTrip = 10ms;

// One connection. If it is busy, each answer on its active path is followed by a new operation.
struct Member {
  Member(const std::array<SharedPathState*, kPaths>& shared, TimePoint now)
      : groups(shared), detector(DetectorSettings(), groups, /*leads=*/true, now), answer_at(now) {
    for (PathIndex path = 0; path < kPaths; ++path) detector.on_up(path, now);
    detector.on_active(0, now);
    pong_at.fill(kNever);
  }

  void receive(TimePoint now) {
    if (load.busy && now >= answer_at && answering[active]) {
      detector.on_frame(active, now);
      ++load.bytes_moved;
      answer_at = now + kBusyRoundTrip;
    }
    for (PathIndex path = 0; path < kPaths; ++path) {
      if (now < pong_at[path] || !answering[path]) continue;
      detector.on_frame(path, now);
      detector.on_pong(path, now);
      pong_at[path] = kNever;
      tick_at = now;
    }
  }

  void tick(TimePoint now) {
    const DetectorActions actions = detector.tick(now, load);
    tick_at = actions.next;
    pings += actions.ping.count();
    host_checks += actions.ask_host.count();
    for (PathIndex path = 0; path < kPaths; ++path) {
      if (actions.ping[path]) pong_at[path] = now + (path == active ? kBusyRoundTrip : kStep);
    }
    if (!actions.switch_to) return;
    ++requests;
    if (may_switch) switch_to(*actions.switch_to, now);
  }

  void switch_to(PathIndex path, TimePoint now) {
    detector.on_active(path, now);
    detector.on_down(active);
    groups[std::exchange(active, path)]->probe.on_verdict();
    answer_at = now + 3 * kBusyRoundTrip;  // The switches of the others hold it up.
    tick_at = now;
  }

  std::array<SharedPathState*, kPaths> groups;
  FailureDetector detector;
  Load load{.busy = true};
  PathSet answering{0b111};
  bool may_switch = true;
  PathIndex active = 0;
  TimePoint answer_at;
  std::array<TimePoint, kPaths> pong_at{};
  TimePoint tick_at{};
  std::size_t pings = 0;
  std::size_t host_checks = 0;
  std::size_t requests = 0;  // For a switch.
};

class GroupProbeTest : public testing::Test {
 protected:
  GroupProbeTest() {
    groups_.fill({.members = kMembers});
    for (std::uint32_t i = 0; i < kMembers; ++i) {
      members_.emplace_back(std::array{&groups_[0], &groups_[1], &groups_[2]}, now_);
      run_for(kStep);
    }
    run_for(1s);
    for (Member& member : members_) member.pings = 0;
  }

  // Wakes every member after a verdict, as the worker does.
  void run_for(Duration time) {
    for (const TimePoint end = now_ + time; now_ < end; now_ += kStep) {
      const GroupProbe& probe = groups_[0].probe;
      const bool wakes_all =
          (probe.has_quorum() && !std::exchange(woken_, true)) || probe.covers_all(kMembers);
      for (Member& member : members_) {
        member.receive(now_);
        if (wakes_all || now_ >= member.tick_at) member.tick(now_);
      }
    }
  }

  void set_answering(PathSet paths, std::size_t count = kMembers) {
    for (std::size_t i = 0; i < count; ++i) members_[i].answering = paths;
  }
  std::size_t count_on(PathIndex path) const {
    return std::ranges::count(members_, path, &Member::active);
  }
  std::size_t count_pingers() const {
    return kMembers - std::ranges::count(members_, 0U, &Member::pings);
  }

  TimePoint now_{1h};
  std::array<SharedPathState, kPaths> groups_;
  std::deque<Member> members_;
  bool woken_ = false;
};

TEST_F(GroupProbeTest, AFewMembersFindTheDeadPathForAll) {
  set_answering(0b110);
  run_for(2 * kBusyRoundTrip);
  EXPECT_EQ(count_on(0), kMembers);
  run_for(kBusyRoundTrip);
  EXPECT_EQ(count_on(1), kMembers);
  run_for(2 * kBusyRoundTrip);
  EXPECT_LT(count_pingers(), kMembers / 3);
  run_for(1s);
  EXPECT_EQ(count_on(1), kMembers);
}

TEST_F(GroupProbeTest, TheOthersSkipAStandbyThatNoProberHasHeard) {
  set_answering(0b100);
  run_for(3 * kBusyRoundTrip);
  EXPECT_EQ(count_on(2), kMembers);
}

TEST_F(GroupProbeTest, MembersWhoseRouteWorksStay) {
  set_answering(0b110, kMembers - 1);
  run_for(1s);
  EXPECT_EQ(count_on(1), kMembers - 1);
  EXPECT_EQ(members_.back().active, 0U);
}

TEST_F(GroupProbeTest, ThePeersVerdictsCountButOnlyAfterAGracePeriodOfSilence) {
  set_answering(0b110);
  while (!groups_[0].probe.has_enough_probers()) run_for(kStep);
  constexpr std::size_t kSwitched = 60;
  for (std::size_t i = 0; i < kSwitched; ++i) members_[i].switch_to(1, now_);
  run_for(kBusyRoundTrip);
  EXPECT_EQ(count_on(1), kSwitched);
  run_for(kBusyRoundTrip);
  EXPECT_EQ(count_on(1), kMembers);
}

TEST_F(GroupProbeTest, IdleMembersFollowOnceThreeQuartersHaveLostThePath) {
  for (std::size_t i = 75; i < kMembers; ++i) members_[i].load.busy = false;
  run_for(100ms);
  set_answering(0b110);
  run_for(3 * kBusyRoundTrip);
  EXPECT_EQ(count_on(1), kMembers);
}

TEST_F(GroupProbeTest, IdleMembersDecideForThemselvesIfFewerHave) {
  constexpr std::size_t kBusy = 74;
  for (std::size_t i = kBusy; i < kMembers; ++i) members_[i].load.busy = false;
  run_for(100ms);
  set_answering(0b110, kBusy);
  run_for(1s);
  EXPECT_TRUE(woken_);
  EXPECT_EQ(count_on(1), kBusy);
}

TEST_F(GroupProbeTest, APausedPeerCausesNoSwitch) {
  for (const Duration pause : {5ms, 12ms, 30ms, 70ms, 150ms, 400ms}) {
    set_answering(0);
    run_for(pause);
    set_answering(0b111);
    run_for(1s);
    EXPECT_EQ(count_on(0), kMembers);
  }
}

TEST_F(GroupProbeTest, EveryMemberChecksAPausedPeersHostHoweverLongItsGracePeriod) {
  for (Member& member : members_) member.load.bytes_out = 1 << 30;
  run_for(100ms);
  set_answering(0);
  run_for(1500ms);
  EXPECT_EQ(std::ranges::count(members_, 0U, &Member::host_checks), 0);
}

TEST_F(GroupProbeTest, ARequestThatThePeerIgnoresIsRepeated) {
  for (Member& member : members_) member.may_switch = false;
  set_answering(0b110);
  run_for(3 * kBusyRoundTrip);
  for (std::uint32_t i = 0; i < GroupProbe::kQuorum; ++i) groups_[0].probe.on_verdict();
  run_for(kStep);
  EXPECT_EQ(std::ranges::count(members_, 0U, &Member::requests), 0);
  for (Member& member : members_) member.requests = 0;
  run_for(200ms);
  EXPECT_EQ(std::ranges::count(members_, 0U, &Member::requests), 0);
}

TEST(GroupProbe, AnyWordFromThePathVoidsTheVerdicts) {
  const TimePoint start{1h};
  GroupProbe probe;
  probe.on_verdict();  // Before the probe, so it does not count.
  probe.on_first_round(start, /*grace=*/5ms);
  for (std::uint32_t i = 1; i < GroupProbe::kQuorum; ++i) probe.on_verdict();
  EXPECT_EQ(probe.dead_from(), kNever);
  probe.on_verdict();
  probe.on_heard(start - 1ns);
  EXPECT_EQ(probe.dead_from(), start + 5ms);
  EXPECT_TRUE(probe.covers(start));
  EXPECT_FALSE(probe.covers(start + 1ns));
  probe.on_heard(start);
  EXPECT_EQ(probe.dead_from(), kNever);
  EXPECT_FALSE(probe.covers(start));
}

}  // namespace
}  // namespace dts::policy
