// Stories of peers that pause, and of ends that leave.
#include <gtest/gtest.h>

#include "tests/sim/puppet.h"
#include "tests/sim/story.h"

namespace dts::sim {
namespace {

TEST(PausedPeer, KeepsItsConnectionWhileItsHostAnswersOnAnyPath) {
  for (const Side paused : kSides) {
    for (const std::size_t dead : {kRdma, kStream}) {
      SCOPED_TRACE(testing::Message() << "side " << paused << ", path " << dead);
      Story story;
      story.host(paused).pause_for(10min);
      story.app(other(paused)).plan({.kind = Op::kFetchAdd, .offset = 0});
      story.run_for(1min);
      story.cut(dead);
      story.run_for(8min);
      EXPECT_EQ(story.session(other(paused)).condition(), Condition::kPausedPeer);
      story.run_for(2min);
      EXPECT_EQ(story.app(other(paused)).status(Story::kWarmUp), Errc::kOk);
      EXPECT_FALSE(story.client.closed() || story.server.closed());
      story.audit();
    }
  }
}

TEST(PausedPeer, IsGivenUpOnceItsHostHasBeenSilentForTheSessionTimeout) {
  Story story;
  story.host(kServer).pause_for(1h);
  story.run_for(2min);
  story.cut(kRdma);
  story.cut(kStream);
  story.run_for(25s);
  EXPECT_EQ(story.session(kClient).condition(), Condition::kUnreachable);
  EXPECT_FALSE(story.client.closed());
  story.run_for(6s);
  EXPECT_EQ(story.client.closed(), Errc::kTimedOut);
}

TEST(PausedPeer, CanBeGivenALimit) {
  WorldSetup setup;
  setup.hosts[kClient].detector.pause_timeout = 2s;
  Story story(setup);
  story.run_for(1min);
  story.host(kServer).pause_for(1h);
  story.run_for(1s);
  EXPECT_FALSE(story.client.closed());
  story.run_for(1100ms);
  EXPECT_EQ(story.client.closed(), Errc::kTimedOut);
}

TEST(PausedPeer, ThatLimitDoesNotShortenAnOutage) {
  WorldSetup setup;
  setup.hosts[kClient].detector.pause_timeout = 2s;
  Story story(setup);
  story.set_out_of_band(false);
  story.cut(kRdma);
  story.cut(kStream);
  story.run_for(20s);
  EXPECT_FALSE(story.client.closed());
}

// A frame from the peer can cross this end's ping just before the path dies.
TEST(DeadPaths, AreNotTakenForAPausedPeer) {
  for (Duration gap = 0ms; gap < 2s; gap += 100ms) {
    Story story;
    story.set_out_of_band(false);
    story.cut(kStream, kClient);
    story.run_for(gap);
    story.cut(kStream);
    story.cut(kRdma);
    story.net().fail(kRdma, kClient);
    ASSERT_TRUE(story.run_until([&] { return story.session(kClient).suspended(); }, 5s));
    EXPECT_EQ(story.session(kClient).condition(), Condition::kUnreachable) << gap / 1ms;
  }
}

WorldSetup slow_reader(bool takes_closing) {
  WorldSetup setup;
  setup.hosts[kServer].settings.limits.takes_closing = takes_closing;
  setup.habits.receives = 0;
  return setup;
}

TEST(Closing, DoesNotWaitForThePeersApplicationEvenThroughASwitch) {
  Story story(slow_reader(true));
  story.client.plan({.kind = Op::kSend, .size = 200}, 35);
  ASSERT_TRUE(story.run_until([&] { return story.completed(kClient) == 35; }));
  story.run_for(1ms);
  EXPECT_GT(story.session(kClient).count_unconfirmed(), 10U);
  story.client.plan({.kind = Op::kClose});
  story.run_for(30us);
  story.cut(kRdma);
  ASSERT_TRUE(story.run_until([&] { return story.client.closed().has_value(); }, 1s));
  EXPECT_EQ(story.client.closed(), Errc::kOk);
  story.server.habits().receives = 1;
  story.finish();
  EXPECT_EQ(story.server.received(), 35U);
  story.audit();
}

TEST(Closing, KeepsToTheCreditOfAPeerThatDoesNotKnowIt) {
  Story story(slow_reader(false));
  story.client.plan({.kind = Op::kSend, .size = 200}, 35);
  story.client.plan({.kind = Op::kClose});
  story.run_for(1s);
  EXPECT_EQ(story.session(kClient).condition(), Condition::kSlowReceiver);
  story.server.habits().receives = 1;
  story.finish();
  EXPECT_EQ(story.server.received(), 35U);
  story.audit();
}

TEST(Closing, IsNotCleanIfTheSenderGoesBeforeItsLargeMessage) {
  Story story(slow_reader(true));
  story.client.plan({.kind = Op::kSend, .size = 5000});
  story.client.plan({.kind = Op::kClose});
  ASSERT_TRUE(story.run_until([&] { return story.session(kServer).peer_closed(); }));
  story.session(kClient).end({Errc::kAborted, "aborted"});
  story.finish();
  EXPECT_EQ(story.server.closed(), Errc::kPeerLost);
}

TEST(ReleasedBuffers, AreNotTouchedByWhatIsArrivingOrLeaving) {
  constexpr RemoteSlice kSlice{.region = 7, .token = 7, .size = 4096, .rights = Rights::kAll};
  Bytes read(100), small(100), large(1000);
  Puppet peer(kClient);
  for (const Operation& operation : {Operation::send("reported"), Operation::read(read, kSlice),
                                     Operation::receive(large), Operation::receive(small)}) {
    ASSERT_TRUE(peer.post(operation));
  }
  peer.say(0, core::AnnounceFrame{1, 0, 1000});
  peer.settle();
  peer.begin(0, core::MessageFrame{2, 0, 100, 0}, 100);
  peer.session().release_buffers();
  peer.land(0, 0, 100);
  peer.line(0).handler->on_payload();
  peer.say(0, core::PayloadFrame{1, 0, 0}, 1000);
  peer.say(0, core::ReadDataFrame{2, 0}, 100);
  peer.settle();
  for (const Bytes& bytes : {read, small, large}) EXPECT_EQ(bytes, Bytes(bytes.size()));

  // The replay has the message, which is a copy, and not the read.
  peer.line(0).handler->on_failed({Errc::kPathFailed, "failed"});
  peer.settle();
  peer.say(1, core::ResumeFrame{.epoch = 2});
  peer.settle();
  EXPECT_EQ(peer.line(1).count(core::FrameType::kMessage), 1U);
  EXPECT_EQ(peer.line(1).count(core::FrameType::kRead), 0U);
  EXPECT_EQ(peer.session().count_unconfirmed(), 1U);
}

}  // namespace
}  // namespace dts::sim
