// The parts of a session that handle links, each with no Session around it.
#include <gtest/gtest.h>

#include <array>
#include <vector>

#include "dts/core/link_set.h"
#include "dts/core/path_monitor.h"
#include "dts/core/switch_protocol.h"

namespace dts::core {
namespace {

using namespace std::chrono_literals;
using FenceWhen = transport::Link::FenceWhen;
using State = SwitchProtocol::State;

// What has been done to a link. It outlives the link.
struct Trace {
  std::vector<FrameType> sent;
  bool full = false;
  bool fencing = false;
  bool given_up = false;
  bool refuses_to_stop = false;
};

class TracedLink final : public transport::Link {
 public:
  explicit TracedLink(Trace& trace) : trace_(trace) {}

  transport::LinkCaps caps() const override { return {}; }
  void set_handler(transport::LinkHandler& /*handler*/) override {}
  bool send(ByteView header, ByteView /*payload*/) override {
    if (!trace_.full) trace_.sent.push_back(type_of(header));
    return !trace_.full;
  }
  void flush() override {}
  void fence(FenceWhen /*when*/) override { trace_.fencing = true; }
  bool finish_fence() override { return !trace_.refuses_to_stop; }
  void give_up_fence() override { trace_.given_up = true; }

 private:
  Trace& trace_;
};

struct SilentLink final : SessionLink {
  using SessionLink::SessionLink;
  void on_header(ByteView /*header*/, std::size_t /*payload_size*/) override {}
  ByteSpan receive_buffer(std::size_t /*offset*/) override { return {}; }
  void on_payload() override {}
  void on_direct_done(std::size_t /*count*/) override {}
  void on_probe_answered() override {}
  void on_writable() override {}
  void on_failed(const Error& /*error*/) override {}
  void on_fenced() override { state = State::kFenced; }
};

class TwoLinks : public testing::Test, RegionLookup, CopyQueue::Owner {
 protected:
  TwoLinks() {
    links.set_path_count(traces.size());
    for (PathIndex path = 0; path < traces.size(); ++path) {
      links.reserve();
      links.add(std::make_unique<SilentLink>(path, std::make_unique<TracedLink>(traces[path])));
    }
    data_plane.set_peer({});
  }

  SessionLink& link(PathIndex path) const { return *links.find(path); }
  SessionLink& fence(PathIndex path) {
    SessionLink& fenced = link(path);
    links.fence(fenced, FenceWhen::kNow, {now, 1s});
    return fenced;
  }
  int reap() {
    int gone = 0;
    links.reap(now, [&](const SessionLink& /*link*/) { ++gone; });
    return gone;
  }
  const transport::Memory* find(std::uint64_t /*region*/, std::uint64_t /*token*/) override {
    return nullptr;
  }
  void on_copy_failed(const Error& why) override { ADD_FAILURE() << why.message; }

  TimePoint now = TimePoint() + 1h;
  std::array<Trace, 2> traces;
  LinkSet links;
  EventQueue events;
  DataPlane data_plane{{}, *this, {events, ConnectionId{1}}, *this, now};
};

using LinkSetTest = TwoLinks;

TEST_F(LinkSetTest, OnlyAnUnusedSoundLinkIsClean) {
  link(0).used = true;
  EXPECT_EQ(links.find_clean(0), nullptr);
  EXPECT_EQ(links.find_clean(1), &link(1));
  EXPECT_EQ(links.find_clean(2), nullptr);
  link(1).mark_failed(Errc::kPathFailed, "cut");
  EXPECT_EQ(links.find_clean(1), nullptr);
}

TEST_F(LinkSetTest, TheLastDataLinkIsKeptUntilItsFenceHasFinished) {
  links.set_active(link(0));
  links.start_data_on_active();
  SessionLink& old = fence(0);
  EXPECT_TRUE(traces[0].fencing);
  EXPECT_EQ(links.active(), nullptr);
  EXPECT_EQ(links.find(0), nullptr);
  EXPECT_EQ(reap(), 0);
  EXPECT_EQ(links.last_data_link(), &old);
  old.on_fenced();
  EXPECT_EQ(reap(), 1);
  EXPECT_EQ(links.last_data_link(), nullptr);
  EXPECT_FALSE(traces[0].given_up);
}

TEST_F(LinkSetTest, ALinkThatFencesAtOnceNeedsNoReportUnlessItMustFlushFirst) {
  link(0).caps.fences_at_once = link(1).caps.fences_at_once = true;
  links.fence(link(0), FenceWhen::kAfterFlush, {now, 1s});
  EXPECT_EQ(reap(), 0);
  fence(1);
  EXPECT_EQ(reap(), 1);
  EXPECT_FALSE(traces[1].given_up);
}

TEST_F(LinkSetTest, AFenceThatNeverFinishesIsGivenUpAtItsLimit) {
  const TimePoint began = now;
  fence(1);
  while (reap() == 0) now = links.fence_deadline();
  EXPECT_GE(now - began, 1s);
  EXPECT_TRUE(traces[1].given_up);
  EXPECT_EQ(links.fence_deadline(), kNever);
}

TEST_F(LinkSetTest, AFenceThatIsCutShortIsGivenUpIfTheLinkDoesNotStop) {
  traces[1].refuses_to_stop = true;
  fence(0);
  fence(1);
  links.cut_fences_short(now, [](const SessionLink& /*link*/) { return true; });
  EXPECT_EQ(reap(), 2);
  EXPECT_FALSE(traces[0].given_up);
  EXPECT_TRUE(traces[1].given_up);
}

class SwitchTest : public TwoLinks, SwitchProtocol::Owner {
 protected:
  SwitchProtocol make(bool leads) { return {*this, leads, links, data_plane, now}; }
  void run_on_first_path(SwitchProtocol& protocol, bool leads) {
    if (leads) {
      protocol.start(0);
    } else {
      ASSERT_EQ(protocol.on_switch(link(0), {.epoch = 1}), nullptr);
    }
    ASSERT_EQ(protocol.send_resume(), nullptr);
    ASSERT_EQ(protocol.on_resume(link(0), {.epoch = 1}), nullptr);
    ASSERT_TRUE(protocol.running());
  }

  Duration silence(PathIndex /*path*/) const override { return 70ms; }
  TimePoint waiting_since() const override { return kNever; }
  Duration detection_timeout() const override { return 50ms; }
  void on_epoch(PathIndex /*path*/) override {}
  void on_resumed(Cause cause, bool /*moved*/) override { resumed.push_back(cause); }
  void on_writes_lost() override { ADD_FAILURE(); }

  std::vector<Cause> resumed;
};

TEST_F(SwitchTest, ResumeWaitsForTheFenceThenForRoomThenForThePeer) {
  SwitchProtocol protocol = make(true);
  run_on_first_path(protocol, true);
  protocol.fail_over(1);
  EXPECT_EQ(link(0).failure.value_or(Error{}).message, "no answer for 70 ms");
  SessionLink& old = fence(0);
  protocol.send_resume();
  EXPECT_EQ(protocol.state(), State::kFencing);

  old.on_fenced();
  reap();
  traces[1].full = true;
  protocol.send_resume();
  EXPECT_EQ(protocol.state(), State::kSendingResults);

  traces[1].full = false;
  protocol.send_resume();
  EXPECT_EQ(protocol.state(), State::kAwaitingResume);
  EXPECT_EQ(traces[1].sent, (std::vector{FrameType::kSwitch, FrameType::kResume}));
  EXPECT_FALSE(link(1).receiving);

  EXPECT_EQ(protocol.on_resume(link(1), {.epoch = 2}), nullptr);
  EXPECT_TRUE(link(1).receiving);
  EXPECT_EQ(resumed, (std::vector{Cause::kStart, Cause::kSilence}));
}

TEST_F(SwitchTest, AFollowerOnlyAsks) {
  SwitchProtocol protocol = make(false);
  run_on_first_path(protocol, false);
  protocol.fail_over(1);
  EXPECT_TRUE(link(1).pending.suspect);
  EXPECT_FALSE(protocol.move_to(1, Cause::kPinned));
  EXPECT_EQ(protocol.epoch(), 1U);
  EXPECT_TRUE(protocol.running());
}

TEST_F(SwitchTest, ADrainedLinkIsCleanAgainAndALateOneIsReturned) {
  SwitchProtocol protocol = make(true);
  run_on_first_path(protocol, true);
  ASSERT_TRUE(protocol.move_to(1, Cause::kPinned));
  EXPECT_EQ(protocol.drain(), nullptr);
  EXPECT_EQ(traces[0].sent.back(), FrameType::kEnd);
  now = protocol.deadline();
  EXPECT_EQ(protocol.drain(), &link(0));
  link(0).peer_ended = true;
  EXPECT_EQ(protocol.drain(), nullptr);
  EXPECT_EQ(links.find_clean(0), &link(0));
}

class PathMonitorTest : public TwoLinks {
 protected:
  PathMonitor make(bool leads) { return {{.leads = leads}, paths_, links, data_plane, now}; }

 private:
  std::array<policy::SharedPathState, 2> shared_{{{.members = 1}, {.members = 1}}};
  std::array<policy::SharedPathState*, 2> paths_{shared_.data(), &shared_[1]};
};

TEST_F(PathMonitorTest, OnlyTheFirstWorkAfterARestAsksForTheDetector) {
  PathMonitor monitor = make(true);
  EXPECT_FALSE(monitor.note_load());
  const Operation flush = Operation::flush();
  ASSERT_EQ(data_plane.admit({&flush, 1}), 1U);
  EXPECT_TRUE(monitor.note_load());
  EXPECT_FALSE(monitor.note_load());
}

TEST_F(PathMonitorTest, APingIsAnsweredAndTellsOfThePeersTraffic) {
  PathMonitor monitor = make(true);
  monitor.on_ping(link(1), {1, 4096});
  EXPECT_TRUE(link(1).pending.pong);
  EXPECT_EQ(monitor.bytes_moved(), 4096U);
  EXPECT_TRUE(monitor.peer_busy());
  now += 1s;
  EXPECT_FALSE(monitor.peer_busy());
}

TEST_F(PathMonitorTest, AFollowersPreferenceIsSentOnEveryLinkAndOnLaterOnes) {
  PathMonitor monitor = make(false);
  monitor.set_preference({policy::PathPreference::Kind::kPin, 1});
  EXPECT_TRUE(link(0).pending.wish);
  link(1).pending.wish.reset();
  monitor.on_up(link(1));
  EXPECT_EQ(link(1).pending.wish.value_or(WishFrame{}).preference.path, 1);
  EXPECT_NE(monitor.on_wish({}), nullptr);
}

}  // namespace
}  // namespace dts::core
