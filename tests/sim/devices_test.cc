// Stories of what real NICs do and Soft-RoCE does not: lose, reorder and refuse.
#include <gtest/gtest.h>

#include "tests/sim/puppet.h"
#include "tests/sim/story.h"

namespace dts::sim {
namespace {

using core::FrameType;

const WorldSetup kPlacesLate{.paths = {{.flavour = Flavour::kRdma, .places_late = true}, {}}};

TEST(RelaxedPuts, ARevocationBehindThePutsDoesNotDropTheirNotice) {
  Puppet puppet(kServer);
  const RemoteSlice slice = puppet.host().slice(kRevocable);
  puppet.host().revoke();
  puppet.say(0, core::WriteFrame{.seq = 1, .at = {slice.region, slice.token}, .size = 5});
  puppet.say(0, core::NoticeFrame{1, 7});
  ASSERT_TRUE(puppet.post(Operation::receive(Buffer())));
  puppet.settle();
  EXPECT_EQ(puppet.line(0).count(FrameType::kResult), 0U);
  EXPECT_EQ(puppet.host().events().back().kind, Event::Kind::kNotice);
}

TEST(LostPuts, APendingWriteIsSentAgainWhole) {
  Story story(kPlacesLate);
  story.client.plan({.kind = Op::kWrite, .size = 20'000, .notice = true});
  const auto direct_bytes = [&] { return story.session(kClient).counters().direct_bytes; };
  ASSERT_TRUE(story.run_until([&] { return direct_bytes() > 4000; }));
  story.net().crash(kRdma, kServer);
  story.finish();
  EXPECT_EQ(story.status(0), Errc::kOk);
  EXPECT_EQ(story.server.received(), 1U);
  story.audit();
}

TEST(LostPuts, NoMessageFollowsACompletedWriteThatMayBeLost) {
  Story story(kPlacesLate);
  story.client.plan({.kind = Op::kWrite, .size = 100});
  ASSERT_TRUE(story.run_until([&] { return story.completed(kClient) == 1; }));
  story.net().crash(kRdma, kServer);
  story.client.plan({.kind = Op::kSend, .size = 10});
  story.client.plan({.kind = Op::kFlush});
  story.finish();
  EXPECT_EQ(story.client.closed(), Errc::kPathFailed);
  EXPECT_EQ(story.status(2), Errc::kOutcomeUnknown);
  EXPECT_EQ(story.server.received(), 0U);
}

TEST(LostPuts, AHeartbeatProvesTheWritesBeforeIt) {
  Story story(kPlacesLate);
  story.client.plan({.kind = Op::kWrite, .size = 100});
  story.run_for(3s);
  story.net().crash(kRdma, kServer);
  story.client.plan({.kind = Op::kSend, .size = 10});
  story.finish();
  EXPECT_EQ(story.server.received(), 1U);
  // Nor does that crash count against the writes of a later epoch.
  ASSERT_TRUE(story.run_until([&] { return story.host(kClient).path() == kRdma; }));
  story.client.plan({.kind = Op::kWrite, .size = 100}, 5);
  story.finish();
  story.net().fail(kRdma, kServer);
  story.run_for(1s);
  EXPECT_FALSE(story.client.closed());
  story.audit();
}

WorldSetup relaxed_world() {
  WorldSetup setup;
  setup.hosts[kServer].relaxed_ordering = true;
  return setup;
}

TEST(RelaxedOrdering, OverlappingWritesLandInOrderAndStayDirect) {
  Story story(relaxed_world());
  for (std::size_t i = 0; i < 30; ++i) {
    story.client.plan({.kind = Op::kWrite, .size = 300, .offset = 100 * (i % 7)});
  }
  story.client.plan({.kind = Op::kSend, .size = 1});
  story.finish();
  EXPECT_GE(story.session(kClient).counters().direct_bytes, 30U * 300);
  story.audit();
}

TEST(RelaxedOrdering, WritesThatDoNotOverlapNeedNoSoftwareAtTheTarget) {
  Story story(relaxed_world());
  story.host(kServer).pause_for(1s);
  story.client.plan({.kind = Op::kWrite, .size = 100}, 20);
  story.run_for(10ms);
  EXPECT_EQ(story.completed(kClient), 20U);
  story.audit();
}

TEST(Fences, OneThatCannotFinishEndsTheConnectionWithNothingReplayed) {
  Story story({.paths = {{.flavour = Flavour::kRdma, .fence_time = 1h}, {}}});
  story.cut(kRdma);
  story.client.plan({.kind = Op::kWrite, .size = 100, .notice = true});
  story.run_for(29s);
  EXPECT_FALSE(story.client.closed());
  story.run_for(2s);
  EXPECT_TRUE(story.client.closed() && story.server.closed());
  EXPECT_EQ(story.status(0), Errc::kOutcomeUnknown);
  EXPECT_EQ(story.server.received(), 0U);
}

void access_a_revoked_region(Story& story, Side side) {
  story.app(other(side)).revoke();
  story.run_for(1ms);
  for (const Op kind : {Op::kWrite, Op::kRead}) {
    story.app(side).plan({.kind = kind, .size = 100, .region = kRevocable});
  }
  story.app(side).plan({.kind = Op::kSend, .size = 10, .linked = true});
  story.app(side).plan({.kind = Op::kSend, .size = 10});
  story.finish();
  story.run_for(1s);
  EXPECT_EQ(story.app(side).status(Story::kWarmUp), Errc::kRevoked);
  EXPECT_EQ(story.app(other(side)).received(), 1U);
  for (const Side each : kSides) {
    EXPECT_EQ(story.host(each).path(), 0U);
    EXPECT_EQ(story.app(each).count(Event::Kind::kPathChanged), 0U);
  }
}

TEST(Revocation, APeerThatHasBeenToldKeepsItsLink) {
  WorldSetup setup;
  setup.hosts[kServer].tells_of_revocation = true;
  Story story(setup);
  access_a_revoked_region(story, kClient);
  EXPECT_EQ(story.host(kClient).links_lost(), 0U);
  story.audit();
}

TEST(Revocation, EvenARaceMovesNothingOffDatagrams) {
  for (const Side side : kSides) {
    Story story({.paths = {{.flavour = Flavour::kDatagram}, {}}, .redial_wait = 1ms});
    access_a_revoked_region(story, side);
    story.audit();
  }
}

TEST(Keys, ARegionThatIsStillBeingRegisteredIsAskedForAgain) {
  constexpr RemoteSlice kSlice{.region = 7, .token = 7, .size = 1 << 20, .rights = Rights::kAll};
  Bytes bytes(5000);
  Puppet peer(kClient, /*direct=*/true);
  peer.post(Operation::read(bytes, kSlice));
  peer.say(0, core::KeyFrame{kSlice.region, kSlice.token, 0, core::kKeyLater});
  peer.settle();
  EXPECT_EQ(peer.line(0).count(FrameType::kRead), 1U);
  EXPECT_EQ(peer.line(0).count(FrameType::kKeyAsk), 2U);

  peer.say(0, core::KeyFrame{kSlice.region, kSlice.token, kSlice.size, Rights::kAll});
  peer.post(Operation::read(bytes, kSlice));
  peer.settle();
  EXPECT_NE(peer.line(0).transfers, 0U);
}

}  // namespace
}  // namespace dts::sim
