// Stories of two applications whose paths fail. Each ends in an audit, so beyond what it says, it
// checks every promise that the oracle knows.
#include <gtest/gtest.h>

#include "tests/sim/story.h"

namespace dts::sim {
namespace {

TEST(Healthy, WritesAndReadsNeedNoSoftwareAtTheTarget) {
  Story story;
  story.host(kServer).pause_for(1s);
  story.client.plan({.kind = Op::kWrite, .size = 3000, .offset = 0});
  story.client.plan({.kind = Op::kRead, .size = 3000});
  EXPECT_TRUE(story.run_until([&] { return story.completed(kClient) == 2; }, 1ms));
  story.audit();
}

TEST(Healthy, TheFirstLongAccessToARegionIsDirectToo) {
  for (const Op kind : {Op::kWrite, Op::kRead}) {
    World world(WorldSetup{});
    world.app(kClient).plan({.kind = kind, .size = 3000, .offset = 0});
    world.finish();
    EXPECT_EQ(world.host(kClient).session().counters().direct_bytes, 3000U);
  }
}

TEST(Healthy, AWriteOverAStreamCompletesOnlyOnThePeersWord) {
  Story story({.paths = {Shape{.flavour = Flavour::kStream}}});
  story.host(kServer).pause_for(1s);
  story.client.plan({.kind = Op::kWrite, .size = 100});
  story.run_for(900ms);
  EXPECT_EQ(story.completed(kClient), 0U);
  story.audit();
}

TEST(Healthy, APutDoesNotOvertakeAnAtomic) {
  Story story;
  story.host(kServer).pause_for(1ms);
  story.client.plan({.kind = Op::kFetchAdd, .offset = 0});
  story.client.plan({.kind = Op::kWrite, .size = 8, .offset = 0});
  story.audit();
}

TEST(Healthy, AWriteWithAFenceIsNotSeenByASlowRead) {
  Story story({.paths = {Shape{.flavour = Flavour::kRdma, .late_gets = true}}});
  story.client.plan({.kind = Op::kRead, .size = 1000});
  story.client.plan({.kind = Op::kWrite, .size = 1000, .offset = 0, .fence = true});
  story.audit();
}

TEST(Healthy, RepliesPassOperationsThatWaitAtBothEnds) {
  Story story({.paths = {Shape{.flavour = Flavour::kStream}}});
  for (const Side side : kSides) {
    story.app(side).plan({.kind = Op::kSend, .size = 5000});
    story.app(side).plan({.kind = Op::kFetchAdd, .offset = 0});
    story.app(side).plan({.kind = Op::kRead, .size = 3000});
    story.app(side).plan({.kind = Op::kSend, .size = 10, .fence = true});
  }
  story.audit();
}

TEST(Healthy, ASlowReceiverPushesBackAndCausesNoSwitch) {
  Story story;
  story.server.habits().receives = 0;
  story.client.plan({.kind = Op::kSend, .size = 200}, 200);
  story.run_for(5s);
  EXPECT_LT(story.completed(kClient), 60U);
  story.server.habits().receives = 8;
  EXPECT_TRUE(story.run_until([&] { return story.server.received() == 200; }, 5ms));
  EXPECT_EQ(story.session(kClient).epoch(), 1U);
  story.audit();
}

TEST(Healthy, ALargeSendWaitsForAReceiveButAFlushOfSmallOnesDoesNot) {
  Story story;
  story.server.habits().receives = 0;
  story.client.plan({.kind = Op::kSend, .size = 10}, 12);  // More than the receives left posted.
  story.client.plan({.kind = Op::kFlush});
  story.client.plan({.kind = Op::kSend, .size = 5000});
  story.run_for(1s);
  EXPECT_EQ(story.completed(kClient), 13U);
  story.server.habits().receives = 1;
  story.audit();
}

TEST(Failover, MessagesInFlightArriveOnceAfterRdmaDies) {
  Story story;
  story.client.plan({.kind = Op::kSend, .size = 100}, 100);
  ASSERT_TRUE(story.run_until([&] { return story.server.received() >= 40; }));
  story.cut(kRdma);
  EXPECT_TRUE(story.run_until([&] { return story.server.received() == 100; }, 50ms));
  EXPECT_EQ(story.host(kClient).path(), kStream);
  EXPECT_EQ(story.host(kClient).cause(), policy::Cause::kSilence);
  EXPECT_EQ(story.client.count(Event::Kind::kPathChanged), 1U);
  story.audit();
}

TEST(Failover, LosingOnlyTheReturningPacketsAtAnyPointRepeatsNothing) {
  for (const Side sender : kSides) {
    std::uint64_t lost_completions = 0;
    for (std::size_t cut_point = 0;; ++cut_point) {
      SCOPED_TRACE("cut point " + std::to_string(cut_point));
      Story story;
      for (int round = 0; round < 3; ++round) {
        story.app(sender).plan({.kind = Op::kSend, .size = 50});
        story.app(sender).plan({.kind = Op::kWrite, .size = 1500, .notice = true});
        story.app(sender).plan({.kind = Op::kSend, .size = 1500});
        story.app(sender).plan({.kind = Op::kFetchAdd, .offset = 0});
      }
      for (std::size_t step = 0; step < cut_point; ++step) story.step();
      if (story.app(sender).finished()) break;
      story.cut(kRdma, other(sender));
      ASSERT_NO_THROW(story.audit());
      lost_completions += story.seen(Seen::kLostCompletion);
    }
    EXPECT_GT(lost_completions, 0U);
  }
}

TEST(Failover, PacketsHeldPastASwitchTouchNothing) {
  for (const Op kind : {Op::kWrite, Op::kRead}) {
    Story story;
    story.client.plan({.kind = kind, .size = 4000});
    story.run_for(kind == Op::kWrite ? 17us : 27us);
    story.net().set_flow(kRdma, Flow::kHeld);
    story.finish();
    EXPECT_EQ(story.host(kClient).path(), kStream);
    story.audit();  // Lets the packets go, now that the buffers have been overwritten.
    EXPECT_GT(story.seen(kind == Op::kWrite ? Seen::kPacketAfterFence : Seen::kLostCompletion), 0U);
  }
}

TEST(Failover, NothingIsReplayedWhileHeldPacketsCanStillLand) {
  WorldSetup setup;
  setup.paths[kRdma].fence_time = 5ms;
  Story story(setup);
  story.cut(kRdma, kClient, Flow::kHeld);
  story.client.plan({.kind = Op::kWrite, .size = 4000, .notice = true});
  ASSERT_TRUE(story.run_until([&] { return story.session(kServer).links_fencing() == 1; }));
  story.run_for(4ms);
  EXPECT_EQ(story.completed(kClient), 0U);
  EXPECT_EQ(story.server.received(), 0U);
  story.cut(kRdma, kClient, Flow::kOpen);
  story.audit();
  EXPECT_GT(story.seen(Seen::kPacketDuringFence), 0U);
}

TEST(Failover, AFullQueueIsRebuiltFromTheLogWhenTheFenceReportsNothing) {
  WorldSetup setup;
  setup.paths[kRdma].fence_withholds = true;
  Story story(setup);
  for (int round = 0; round < 20; ++round) {
    story.client.plan({.kind = Op::kWrite, .size = 300, .notice = true});
    story.client.plan({.kind = Op::kRead, .size = 300});
  }
  story.run_for(15us);
  story.cut(kRdma, kServer);
  story.finish();
  EXPECT_GT(story.seen(Seen::kQueueFull), 0U);
  EXPECT_GT(story.seen(Seen::kLostCompletion), 0U);
  EXPECT_EQ(story.session(kClient).links_fencing(), 0U);
  EXPECT_EQ(story.server.received(), 20U);
  story.audit();
}

TEST(Failover, OfACompletedWriteOnlyTheNoticeIsSentAgain) {
  Story story;
  story.client.plan({.kind = Op::kWrite, .size = 200, .notice = true});
  ASSERT_TRUE(
      story.run_until([&] { return story.host(kServer).memory(kStable)[4096] != std::byte{}; }));
  story.cut(kRdma, kClient);
  ASSERT_TRUE(story.run_until([&] { return story.completed(kClient) == 1; }));
  ASSERT_EQ(story.server.received(), 0U);
  const std::uint64_t framed = story.session(kClient).counters().framed_bytes;
  story.audit();
  EXPECT_EQ(story.server.received(), 1U);
  EXPECT_EQ(story.session(kClient).counters().framed_bytes, framed);
}

TEST(Failover, OnlyUnconfirmedChunksAreSentAgain) {
  constexpr std::size_t kBytes = 60'000;
  for (const Flavour flavour : {Flavour::kRdma, Flavour::kStream}) {
    for (const Op kind : {Op::kWrite, Op::kRead, Op::kSend}) {
      WorldSetup setup{.paths = {Shape{.flavour = flavour}, Shape{}}};
      for (HostSetup& host : setup.hosts) {
        host.arena_bytes = kBytes;
        host.region_bytes = 2 * kBytes;
      }
      setup.habits.receive_bytes = kBytes;
      Story story(setup);
      story.client.plan({.kind = kind, .size = kBytes});
      core::Session& source = story.session(kind == Op::kRead ? kServer : kClient);
      const auto sent = [&] {
        return source.counters().framed_bytes + story.session(kClient).counters().direct_bytes;
      };
      ASSERT_TRUE(story.run_until([&] { return sent() > kBytes * 2 / 3; }));
      story.cut(0);
      story.audit();
      EXPECT_EQ(story.host(kClient).path(), kStream);
      EXPECT_LT(sent(), kBytes + 10'000);  // Little more than a path holds at once.
    }
  }
}

TEST(Failover, ASwitchGivesNoFreshCredit) {
  Story story;
  story.server.habits().receives = 0;
  story.client.plan({.kind = Op::kSend, .size = 200}, 100);
  story.run_for(5ms);  // Until the last acknowledgement has come.
  const std::size_t completed = story.completed(kClient);
  story.net().fail(kRdma, kClient);
  story.run_for(1s);
  EXPECT_EQ(story.host(kClient).path(), kStream);
  EXPECT_EQ(story.completed(kClient), completed);
  story.server.habits().receives = 8;
  story.audit();
}

TEST(Failover, TheSecondPathMayDieInTheMiddleOfTheSwitch) {
  Story story({.paths = {Shape{.flavour = Flavour::kRdma}, Shape{}, Shape{}}});
  story.client.plan({.kind = Op::kFetchAdd, .offset = 0}, 20);
  story.run_for(15us);
  story.cut(kRdma);
  ASSERT_TRUE(story.run_until([&] { return story.session(kServer).epoch() == 2; }));
  const std::size_t second = story.session(kServer).active()->index;
  story.cut(second);
  story.finish();
  EXPECT_EQ(story.host(kClient).path(), 3 - second);
  EXPECT_EQ(story.client.count(Event::Kind::kPathChanged), 1U);
  story.audit();
}

TEST(Failover, AConnectionWithNoPathWaitsAndRedials) {
  Story story;
  story.client.plan({.kind = Op::kWrite, .size = 100, .notice = true}, 10);
  for (const std::size_t path : {kRdma, kStream}) {
    story.cut(path);
    story.net().fail(path, kClient);
  }
  story.run_for(10s);
  EXPECT_EQ(story.client.count(Event::Kind::kSuspended), 1U);
  story.net().set_flow(kStream, Flow::kOpen);
  EXPECT_TRUE(story.run_until([&] { return story.server.received() == 10; }, 1s));
  story.audit();
}

TEST(Failover, ARevokedRegionFailsOnlyItsOwnOperations) {
  Story story;
  story.server.revoke();
  story.client.plan({.kind = Op::kWrite, .size = 100, .region = kRevocable, .notice = true});
  story.client.plan({.kind = Op::kSend, .size = 2, .linked = true});
  story.client.plan({.kind = Op::kSend, .size = 3});
  story.finish();
  EXPECT_EQ(story.status(0), Errc::kRevoked);
  EXPECT_EQ(story.status(1), Errc::kCancelled);
  EXPECT_EQ(story.status(2), Errc::kOk);
  EXPECT_EQ(story.host(kClient).cause(), policy::Cause::kAccessError);
  story.audit();
}

TEST(Failover, ALinkedPutDoesNotLandBehindOneThatItsReplayRefuses) {
  Story story;
  story.client.plan({.kind = Op::kWrite, .size = 100, .region = kRevocable});
  story.client.plan({.kind = Op::kWrite, .size = 100, .linked = true});
  story.cut(kRdma, kServer);
  story.run_for(1ms);
  story.server.revoke();
  story.audit();
  EXPECT_EQ(story.status(1), Errc::kCancelled);
}

TEST(Drain, APlannedSwitchKeepsTheOldPathAsAStandby) {
  Story story;
  for (const Side side : kSides)
    story.app(side).plan({.kind = Op::kWrite, .size = 900, .notice = true}, 60);
  for (const std::size_t path : {kStream, kRdma, kStream}) {
    story.run_for(40us);
    ASSERT_FALSE(story.client.finished());
    ASSERT_TRUE(story.session(kClient).move_to(path, policy::Cause::kFailback));
    ASSERT_TRUE(story.run_until(
        [&] { return story.host(kClient).path() == path && story.host(kServer).path() == path; },
        1ms));
  }
  story.finish();
  EXPECT_EQ(story.host(kClient).links_lost() + story.host(kServer).links_lost(), 0U);
  story.audit();
}

TEST(Drain, APathThatDoesNotDrainIsFenced) {
  Story story;
  story.cut(kRdma);
  story.client.plan({.kind = Op::kWrite, .size = 900, .notice = true}, 5);
  story.run_for(10us);
  ASSERT_TRUE(story.session(kClient).move_to(kStream, policy::Cause::kFailback));
  EXPECT_TRUE(story.run_until([&] { return story.server.received() == 5; }, 150ms));
  EXPECT_FALSE(story.session(kClient).has_link(kRdma));
  story.audit();
}

TEST(Silence, APauseOfEitherEndIsSurvivedWithNoSwitch) {
  for (const Side paused : kSides) {
    for (const Duration pause : {Duration(15ms), Duration(300ms), Duration(20s)}) {
      Story story;
      for (const Side side : kSides) story.app(side).plan({.kind = Op::kSend, .size = 100}, 100);
      story.run_for(30us);
      story.host(paused).pause_for(pause);
      story.finish();
      story.run_for(5s);
      EXPECT_EQ(story.session(kClient).epoch(), 1U);
      EXPECT_EQ(story.host(kClient).links_lost() + story.host(kServer).links_lost(), 0U);
      story.audit();
    }
  }
}

TEST(Silence, AnIdleConnectionStaysUpAndNoticesADeadPath) {
  Story story;
  story.run_for(100s);
  EXPECT_EQ(story.session(kClient).epoch(), 1U);
  story.cut(kRdma);
  EXPECT_TRUE(story.run_until([&] { return story.host(kServer).path() == kStream; }, 2s));
  story.audit();
}

TEST(Silence, TheSessionTimeoutTellsNotAppliedFromOutcomeUnknown) {
  Story story;
  story.set_out_of_band(false);
  story.cut(kStream);
  story.cut(kRdma);
  story.client.plan({.kind = Op::kRead, .size = 100});
  story.client.plan({.kind = Op::kFetchAdd, .offset = 0});
  story.client.plan({.kind = Op::kWrite, .size = 100, .fence = true});
  story.run_for(29s);
  EXPECT_EQ(story.completed(kClient), 0U);
  story.run_for(2s);
  EXPECT_EQ(story.status(0), Errc::kOutcomeUnknown);
  EXPECT_EQ(story.status(1), Errc::kOutcomeUnknown);
  EXPECT_EQ(story.status(2), Errc::kNotApplied);
  EXPECT_EQ(story.client.closed(), Errc::kTimedOut);
  EXPECT_EQ(story.server.closed(), Errc::kTimedOut);
  story.audit();
}

TEST(Ending, APeerThatVanishesEndsEveryOperationWellBeforeTheTimeout) {
  Story story;
  story.cut(kRdma);
  story.cut(kStream);
  story.server.abort();
  story.client.plan({.kind = Op::kWrite, .size = 100}, 5);
  ASSERT_TRUE(story.run_until([&] { return story.client.closed().has_value(); }, 1s));
  EXPECT_EQ(story.client.closed(), Errc::kPeerLost);
  EXPECT_EQ(story.completed(kClient), 5U);
  story.audit();
}

TEST(Ending, MessagesCanStillBeReceivedAfterThePeerHasClosed) {
  Story story;
  story.server.habits().receives = 0;
  story.client.plan({.kind = Op::kSend, .size = 100}, 20);
  story.client.plan({.kind = Op::kClose});
  story.run_for(1s);
  EXPECT_EQ(story.client.closed(), Errc::kOk);
  EXPECT_LT(story.server.received(), 20U);
  EXPECT_FALSE(story.server.closed());
  story.server.habits().receives = 1;
  story.audit();
  EXPECT_EQ(story.server.received(), 20U);
  EXPECT_EQ(story.server.closed(), Errc::kOk);
}

TEST(Ending, BothEndsMayCloseAtOnce) {
  for (Duration lead = 0us; lead < 10us; lead += 1us) {
    Story story;
    for (const Side side : kSides) {
      story.app(side).plan({.kind = Op::kSend, .size = 100}, 5);
      story.app(side).plan({.kind = Op::kClose});
      story.run_for(lead);
    }
    story.audit();
    for (const Side side : kSides) {
      EXPECT_EQ(story.app(side).closed(), Errc::kOk);
      EXPECT_EQ(story.app(side).status(Story::kWarmUp + 5), Errc::kOk);
      EXPECT_EQ(story.app(side).received(), 5U);
    }
  }
}

TEST(Ending, AFlushFailsWithTheLargeMessageBeforeIt) {
  Story story;
  story.server.habits().receives = 0;
  story.client.plan({.kind = Op::kSend}, 8);  // Uses up the receives left posted.
  story.client.plan({.kind = Op::kSend, .size = 5000});
  story.client.plan({.kind = Op::kFlush});
  story.run_for(1ms);
  story.client.abort();
  story.audit();
  EXPECT_EQ(story.status(9), Errc::kOutcomeUnknown);
}

}  // namespace
}  // namespace dts::sim
