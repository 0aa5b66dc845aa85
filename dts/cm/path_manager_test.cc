// A path manager and an acceptor, with no worker around them. Timers never run, so nothing dials.
#include "dts/cm/path_manager.h"

#include <gtest/gtest.h>

#include <array>

#include "dts/cm/acceptor.h"

namespace dts::runtime {
namespace {

class SilentLink final : public transport::Link {
  transport::LinkCaps caps() const override { return {}; }
  void set_handler(transport::LinkHandler& /*handler*/) override {}
  bool send(ByteView /*header*/, ByteView /*payload*/) override { return true; }
  void flush() override {}
  void fence(FenceWhen /*when*/) override {}
};

// One end of a connection with two TCP paths, just after its handshake.
struct End final : core::SessionOwner, core::RegionLookup, PathManager::Owner, Acceptor::Host {
  explicit End(bool leads)
      : resources(std::make_shared<ContextImpl>(tcp_only(), nullptr), Reactor::create().value()),
        ports(resources, acceptor),
        acceptor(resources, ports, *this),
        session({.leads = leads}, *this, *this, {events, ConnectionId{1}},
                resources.reactor().now()),
        manager(resources, ports, params, session, leads, *this) {
    params.secret.fill(std::byte{7});
    for (const char* name : {"a", "b"}) {
      params.paths.push_back(
          {.name = name, .pairs = {{.remote = Address::parse("127.0.0.1:1").value()}}});
    }
    session.on_handshake(limits_of(resources.config()), std::array{&shared[0], &shared[1]});
  }

  static Config tcp_only() { return {.paths = {{.name = "a"}, {.name = "b"}}}; }

  void start(std::optional<std::size_t> handshake_path = {}) {
    params.handshake_path = handshake_path;
    manager.start(handshake_path ? std::make_unique<SilentLink>() : nullptr,
                  std::chrono::seconds(10));
  }
  Reply reply_to(ByteView bytes, TransportKind kind = TransportKind::kTcp) {
    return reply_of(acceptor.on_request(ListenPort(acceptor, kind), bytes).bytes);
  }
  Reply reply_to(const SessionRequest& request, TransportKind kind = TransportKind::kTcp) {
    return reply_to(request.encode(params.secret), kind);
  }
  void deliver_link(const SessionRequest& request) {
    ListenPort port(acceptor, TransportKind::kTcp);
    acceptor.on_link(port, request.encode(params.secret), std::make_unique<SilentLink>(), {}, {});
  }

  void wake() override {}
  void on_link_down(core::PathIndex /*index*/, const Error& /*why*/) override {}
  void on_running(core::PathIndex /*index*/, core::Cause /*cause*/) override {}
  const transport::Memory* find(std::uint64_t /*region*/, std::uint64_t /*token*/) override {
    return nullptr;
  }
  void on_link_up(core::PathIndex index) override { links_up.push_back(index); }
  void schedule_maintenance() override { maintenance_due = true; }
  std::size_t room() const override { return 1; }
  void admit(std::uint64_t /*listener*/, SessionParams /*params*/,
             std::unique_ptr<transport::Link> /*link*/) override {}
  PathManager* find_session(std::uint64_t id) const override {
    return id == kSession ? &manager : nullptr;
  }

  static constexpr std::uint64_t kSession = 5;

  WorkerResources resources;
  ListenPorts ports;
  Acceptor acceptor;
  core::EventQueue events;
  std::array<policy::SharedPathState, 2> shared;
  core::Session session;
  SessionParams params;
  mutable PathManager manager;
  std::vector<core::PathIndex> links_up;
  bool maintenance_due = false;
};

SessionRequest join(std::uint8_t path, std::uint64_t generation) {
  return {RequestKind::kJoin, End::kSession, path, generation};
}

class PathManagerTest : public testing::Test {
  void SetUp() override { ASSERT_TRUE(init_secrets()); }
};

TEST_F(PathManagerTest, AJoinIsGoodOnlyOnce) {
  End follower(false);
  follower.start();
  EXPECT_EQ(follower.reply_to(join(1, 1)), Reply::kYes);
  EXPECT_EQ(follower.reply_to(join(1, 1)), Reply::kStale);
  EXPECT_EQ(follower.reply_to(join(0, 1)), Reply::kYes);
}

TEST_F(PathManagerTest, ARefusedJoinSaysWhyAndUsesNoGeneration) {
  End follower(false);
  follower.start();
  EXPECT_EQ(follower.reply_to(join(0, 1).encode({})), Reply::kWrongProof);
  EXPECT_EQ(follower.reply_to(SessionRequest{.session = 6, .generation = 1}),
            Reply::kUnknownSession);
  EXPECT_EQ(follower.reply_to(join(2, 1)), Reply::kMalformed);
  EXPECT_EQ(follower.reply_to(join(0, 1), TransportKind::kRoce), Reply::kMalformed);
  follower.params.paths[0].cut = true;
  EXPECT_EQ(follower.reply_to(join(0, 1)), Reply::kBusy);
  follower.params.paths[0].cut = false;
  EXPECT_EQ(follower.reply_to(join(0, 1)), Reply::kYes);
}

TEST_F(PathManagerTest, OnlyTheNewestJoinBecomesALink) {
  End follower(false);
  follower.start();
  ASSERT_EQ(follower.reply_to(join(1, 1)), Reply::kYes);
  ASSERT_EQ(follower.reply_to(join(1, 2)), Reply::kYes);
  follower.deliver_link(join(1, 1));
  EXPECT_FALSE(follower.session.has_link(1));
  follower.deliver_link(join(1, 2));
  EXPECT_TRUE(follower.session.has_link(1));
  EXPECT_EQ(follower.links_up, std::vector<core::PathIndex>{1});
}

TEST_F(PathManagerTest, TheLeaderAnswersAnAskButTakesNoJoin) {
  End leader(true);
  leader.start();
  EXPECT_EQ(leader.reply_to(SessionRequest{RequestKind::kAsk, End::kSession, 0, 9}), Reply::kYes);
  EXPECT_EQ(leader.reply_to(join(0, 1)), Reply::kMalformed);
}

TEST_F(PathManagerTest, AnUpdateForAnUnknownPathIsIgnored) {
  End follower(false);
  follower.start();
  follower.manager.on_path_update({.path = 2});
  EXPECT_FALSE(follower.maintenance_due);
  follower.manager.on_path_update({.path = 1});
  EXPECT_TRUE(follower.maintenance_due);
}

TEST_F(PathManagerTest, TheLeaderStartsAtOnceOnItsFirstChoice) {
  End leader(true);
  leader.start(0);
  EXPECT_EQ(leader.manager.maintain(), kNever);
  EXPECT_NE(leader.session.epoch(), 0);
}

TEST_F(PathManagerTest, TheLeaderWaitsForAPreferredPath) {
  End leader(true);
  leader.start(1);
  EXPECT_EQ(leader.manager.maintain(),
            leader.resources.now() + leader.resources.config().first_path_wait);
  EXPECT_EQ(leader.session.epoch(), 0);
}

TEST_F(PathManagerTest, TheLeaderDoesNotWaitForAnImpossiblePath) {
  End leader(true);
  leader.params.paths[0].pairs.clear();
  leader.start(1);
  EXPECT_EQ(leader.manager.maintain(), kNever);
  EXPECT_NE(leader.session.epoch(), 0);
}

TEST_F(PathManagerTest, TheSessionEndsWhenNoPathHasTheRequiredTransport) {
  End leader(true);
  leader.params.require = TransportKind::kRoce;
  leader.start(0);
  leader.manager.maintain();
  EXPECT_EQ(leader.session.error().code, Errc::kNoPath);
}

}  // namespace
}  // namespace dts::runtime
