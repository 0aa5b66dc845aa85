#include "policy/health.h"

#include <gtest/gtest.h>

#include <algorithm>

namespace dts::policy {
namespace {

using namespace std::chrono_literals;

constexpr PathIndex kActive = 0;
constexpr PathIndex kStandby = 1;
constexpr Duration kRoundTrip = 20us;

// Two paths, each of which answers after a round trip while it is `answering`.
class HealthTest : public testing::Test {
 protected:
  HealthTest() {
    health_.on_up(kActive, now_);
    health_.on_up(kStandby, now_);
    health_.on_active(kActive, now_);
    run_until([](const Verdict&) { return false; }, 100ms);
  }

  void become_busy(std::uint64_t bytes_out = 0) { load_ = {true, now_, bytes_out}; }

  // How long it took for a verdict to pass the test, or kForever.
  template <typename Test>
  Duration run_until(Test test, Duration limit) {
    const TimePoint start = now_;
    while (now_ - start < limit) {
      const Verdict verdict = health_.tick(now_, load_);
      if (test(verdict)) return now_ - start;
      EXPECT_GT(verdict.next, now_);
      pinged_ |= verdict.ping;
      probed_ |= verdict.probe;
      const PathSet pongs = pinged_ & answering_;
      const bool probe_answered = probed_ && nic_answers_;
      now_ =
          pongs.any() || probe_answered ? now_ + kRoundTrip : std::min(verdict.next, start + limit);
      if (probe_answered) health_.on_probe_answered(kActive, now_);
      for (const PathIndex path : {kActive, kStandby}) {
        if (!pongs[path]) continue;
        health_.on_frame(path, now_);
        health_.on_pong(path, now_);
      }
      pinged_ &= ~pongs;
      probed_ &= !probe_answered;
    }
    return kForever;
  }

  static bool switches(const Verdict& verdict) { return verdict.switch_to == kStandby; }
  static bool acts(const Verdict& verdict) {
    return verdict.switch_to || verdict.drop.any() || verdict.expired;
  }

  TimePoint now_{1h};
  std::array<Commons, 2> commons_;
  Health health_{HealthSettings(), std::array{&commons_[0], &commons_[1]}, /*leads=*/true, now_};
  Load load_;
  PathSet answering_{0b11};
  bool nic_answers_ = false;
  PathSet pinged_;
  bool probed_ = false;
};

TEST_F(HealthTest, PathsThatAnswerAreLeftAloneHoweverLongTheWorkTakes) {
  become_busy();
  EXPECT_EQ(run_until(acts, 60s), kForever);
  EXPECT_EQ(health_.round_trip(kActive), kRoundTrip);
}

TEST_F(HealthTest, ASilentPathUnderLoadLosesTheRaceAfterATimeoutAndAGrace) {
  answering_.reset(kActive);
  become_busy();
  const Duration took = run_until(switches, 1s);
  EXPECT_GE(took, 15ms);
  EXPECT_LT(took, 16ms);
}

TEST_F(HealthTest, QueuedBytesStretchTheTimeout) {
  answering_.reset(kActive);
  become_busy(/*bytes_out=*/400'000);
  const Duration took = run_until(switches, 1s);
  EXPECT_GE(took, 100ms);
  EXPECT_LT(took, 1s);
}

TEST_F(HealthTest, AnAnswerFromTheNicWinsTheRace) {
  answering_.reset(kActive);
  nic_answers_ = true;
  become_busy();
  EXPECT_EQ(run_until(switches, 5s), kForever);
}

TEST_F(HealthTest, SilenceEverywhereSuspendsAndThenExpiresButCondemnsNoPath) {
  answering_.reset();
  become_busy();
  EXPECT_LT(run_until([](const Verdict& verdict) { return verdict.suspended; }, 1s), 300ms);
  EXPECT_EQ(run_until(acts, 29s), kForever);
  EXPECT_LT(run_until([](const Verdict& verdict) { return verdict.expired; }, 5s), 1s);
}

TEST_F(HealthTest, AfterAPauseOfEitherEndAPathMayBackOffForAsLongAgain) {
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

TEST_F(HealthTest, ThisEndsOwnPauseIsNotHeldAgainstThePeer) {
  now_ += 100s;
  EXPECT_EQ(run_until(acts, 5s), kForever);
}

TEST_F(HealthTest, ASilentStandbyIsDroppedWhileThePeerAnswersElsewhere) {
  answering_.reset(kStandby);
  EXPECT_LT(run_until([](const Verdict& verdict) { return verdict.drop == PathSet(0b10); }, 10s),
            5s);
  EXPECT_FALSE(health_.ready(kStandby, now_));
}

TEST_F(HealthTest, ALostPathIsReplacedAtOnceAndTheVerdictRepeats) {
  health_.on_down(kActive);
  EXPECT_EQ(run_until(switches, 1s), 0ms);
  const Duration again = run_until(switches, 1s);
  EXPECT_GT(again, 0ms);
  EXPECT_LT(again, 100ms);
}

}  // namespace
}  // namespace dts::policy
