#include "policy/detector/failure_detector.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <deque>
#include <functional>
#include <map>
#include <set>

namespace dts::policy {
namespace {

using namespace std::chrono_literals;

constexpr PathIndex kActive = 0;
constexpr PathIndex kStandby = 1;
constexpr Duration kRoundTrip = 20us;

// Two paths, each of which answers after a round trip while it is `answering`.
class FailureDetectorTest : public testing::Test {
 protected:
  FailureDetectorTest() {
    detector_.on_up(kActive, now_);
    detector_.on_up(kStandby, now_);
    detector_.on_active(kActive, now_);
    run_until([](const DetectorActions&) { return false; }, 100ms);
  }

  void become_busy(std::uint64_t bytes_out = 0) { load_ = {true, now_, bytes_out}; }

  // How long it took until the actions of a tick passed `test`, or kForever.
  template <typename Test>
  Duration run_until(Test test, Duration limit) {
    const TimePoint start = now_;
    while (now_ - start < limit) {
      const DetectorActions actions = detector_.tick(now_, load_);
      if (test(actions)) return now_ - start;
      EXPECT_GT(actions.next, now_);
      pinged_ |= actions.ping;
      probed_ |= actions.probe || actions.ask_host[kActive];
      const PathSet pongs = pinged_ & answering_;
      const bool probe_answered = probed_ && nic_answers_;
      now_ =
          pongs.any() || probe_answered ? now_ + kRoundTrip : std::min(actions.next, start + limit);
      if (probe_answered) detector_.on_probe_answered(kActive, now_);
      for (const PathIndex path : {kActive, kStandby}) {
        if (!pongs[path]) continue;
        detector_.on_frame(path, now_);
        detector_.on_pong(path, now_);
      }
      pinged_ &= ~pongs;
      probed_ &= !probe_answered;
    }
    return kForever;
  }

  static bool switches(const DetectorActions& actions) { return actions.switch_to == kStandby; }
  static bool acts(const DetectorActions& actions) {
    return actions.switch_to || actions.drop.any() || actions.expired;
  }

  TimePoint now_{1h};
  std::array<SharedPathState, 2> shared_;
  FailureDetector detector_{DetectorSettings(), std::array{&shared_[0], &shared_[1]},
                            /*leads=*/true, now_};
  Load load_;
  PathSet answering_{0b11};
  bool nic_answers_ = false;
  PathSet pinged_;
  bool probed_ = false;
};

TEST_F(FailureDetectorTest, PathsThatAnswerAreLeftAloneHoweverLongTheWorkTakes) {
  become_busy();
  EXPECT_EQ(run_until(acts, 60s), kForever);
  EXPECT_EQ(detector_.round_trip(kActive), kRoundTrip);
}

TEST_F(FailureDetectorTest, ASilentPathUnderLoadIsDeclaredDeadAtTheFloor) {
  answering_.reset(kActive);
  become_busy();
  const Duration took = run_until(switches, 1s);
  EXPECT_GE(took, 10ms);
  EXPECT_LT(took, 11ms);
}

TEST_F(FailureDetectorTest, AnOutageShorterThanTheFloorCausesNoSwitch) {
  for (Duration outage = 500us; outage < 10ms; outage += 500us) {
    become_busy();
    load_.bytes_moved = outage.count();
    answering_.reset(kActive);
    EXPECT_EQ(run_until(acts, outage), kForever);
    answering_.set(kActive);
    EXPECT_EQ(run_until(acts, 100ms), kForever);
  }
}

TEST_F(FailureDetectorTest, ALargeGroupThatStillHearsThePathDelaysTheSwitchButCannotPreventIt) {
  shared_[kActive].members = 100;
  shared_[kActive].heard_at = now_ + 1h;
  answering_.reset(kActive);
  become_busy();
  const Duration took = run_until(switches, 1s);
  EXPECT_GE(took, 20ms);
  EXPECT_LT(took, 21ms);
}

TEST_F(FailureDetectorTest, WorkThatIsHeldUpCausesOnePingPerFloor) {
  become_busy();
  int probes = 0;
  run_until([&](const DetectorActions& actions) { return probes += actions.ping[kActive], false; },
            1s);
  EXPECT_NEAR(probes, 100, 2);
}

TEST_F(FailureDetectorTest, QueuedBytesStretchTheTimeout) {
  answering_.reset(kActive);
  become_busy(/*bytes_out=*/400'000);
  const Duration took = run_until(switches, 1s);
  EXPECT_GE(took, 100ms);
  EXPECT_LT(took, 1s);
}

TEST_F(FailureDetectorTest, AnAnswerFromTheNicPreventsASwitch) {
  answering_.reset(kActive);
  nic_answers_ = true;
  become_busy();
  EXPECT_EQ(run_until(switches, 5s), kForever);
}

TEST_F(FailureDetectorTest, SilenceEverywhereSuspendsAndThenExpiresButDeclaresNoPathDead) {
  answering_.reset();
  become_busy();
  EXPECT_LT(run_until([](const DetectorActions& actions) { return actions.suspended; }, 1s), 300ms);
  EXPECT_EQ(run_until(acts, 29s), kForever);
  EXPECT_LT(run_until([](const DetectorActions& actions) { return actions.expired; }, 5s), 1s);
}

TEST_F(FailureDetectorTest, AfterAPauseOfEitherEndAPathMayBackOffForAsLongAgain) {
  for (const bool own_pause : {true, false}) {
    become_busy();
    run_until(acts, 1ms);
    answering_.reset();
    own_pause ? void(now_ += 1s) : void(run_until(acts, 1s));
    answering_.set(kStandby);
    EXPECT_EQ(run_until(switches, 900ms), kForever);
    EXPECT_LT(run_until(switches, 2s), 2s);
    answering_.set(kActive);
    run_until(acts, 5s);
  }
}

TEST_F(FailureDetectorTest, ThisEndsOwnPauseIsNotHeldAgainstThePeer) {
  now_ += 100s;
  EXPECT_EQ(run_until(acts, 5s), kForever);
}

TEST_F(FailureDetectorTest, ASilentStandbyIsDroppedWhileThePeerAnswersElsewhere) {
  answering_.reset(kStandby);
  EXPECT_LT(
      run_until([](const DetectorActions& actions) { return actions.drop == PathSet(0b10); }, 10s),
      5s);
  EXPECT_FALSE(detector_.ready(kStandby, now_));
}

TEST_F(FailureDetectorTest, ALostPathIsReplacedAtOnceAndTheRequestRepeats) {
  detector_.on_down(kActive);
  EXPECT_EQ(run_until(switches, 1s), 0ms);
  const Duration again = run_until(switches, 1s);
  EXPECT_GT(again, 0ms);
  EXPECT_LT(again, 100ms);
}

// The idle members of a peer group, on one path, which answers at once.
class IdleGroup {
 public:
  explicit IdleGroup(std::uint32_t count) : shared_{.members = count} {
    for (std::uint32_t i = 0; i < count; ++i, now_ += 1ms) {
      FailureDetector& detector =
          members_.emplace_back(DetectorSettings(), std::array{&shared_}, /*leads=*/true, now_);
      detector.on_up(kActive, now_);
      detector.on_active(kActive, now_);
      due_.emplace(now_, &detector);
    }
    run_for(10s);
  }

  struct Counts {
    std::size_t ticks = 0;
    std::set<TimePoint> wakeups;
    Duration longest_silence{};
  };

  Counts run_for(Duration time) {
    Counts counts;
    TimePoint pinged_at = now_;
    for (const TimePoint end = now_ + time; now_ < end; ++counts.ticks) {
      const auto [at, detector] = *due_.begin();
      due_.erase(due_.begin());
      counts.wakeups.insert(now_ = std::max(now_, at));
      DetectorActions actions = detector->tick(now_, {});
      if (actions.ping.any()) {
        counts.longest_silence = std::max(counts.longest_silence, now_ - pinged_at);
        pinged_at = now_;
        detector->on_frame(kActive, now_);
        detector->on_pong(kActive, now_);
        actions = detector->tick(now_, {});
      }
      EXPECT_FALSE(actions.expired);
      due_.emplace(actions.next, detector);
    }
    return counts;
  }

  // Stops ticking the member that wakes for the shared heartbeat.
  void lose_watcher() {
    const auto contains_watcher = [&](const auto& entry) {
      const std::less<const void*> before;
      return !before(shared_.watcher, entry.second) && before(shared_.watcher, entry.second + 1);
    };
    EXPECT_EQ(std::erase_if(due_, contains_watcher), 1U);
  }

 private:
  TimePoint now_{1h};
  SharedPathState shared_;
  std::deque<FailureDetector> members_;
  std::multimap<TimePoint, FailureDetector*> due_;
};

TEST(PeerGroup, IdleMembersWakeInBatchesAndOnlyForTheirOwnHeartbeats) {
  const auto counts = IdleGroup(1000).run_for(75s);
  EXPECT_LT(counts.ticks, 11'000U);
  EXPECT_LT(counts.wakeups.size(), 1000U);
  EXPECT_LE(counts.longest_silence, 1s);
}

TEST(PeerGroup, AnotherMemberTakesOverTheSharedHeartbeat) {
  IdleGroup group(20);
  group.lose_watcher();
  group.run_for(10s);
  EXPECT_LE(group.run_for(60s).longest_silence, 1s);
}

}  // namespace
}  // namespace dts::policy
