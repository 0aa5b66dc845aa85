// Real sockets through a relay that falls silent, and real processes that stop and die.
#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "tests/host/relayed.h"

namespace dts::test {
namespace {

using namespace std::chrono_literals;
using Op = Operation;
using testing::HasSubstr;

using Failover = Relayed;

class FailoverAt : public Failover, public testing::WithParamInterface<std::size_t> {};

TEST_P(FailoverAt, EverythingInFlightFinishesOnceAndInOrder) {
  start(kTwoPaths);
  Bytes& counter = keep(Bytes(8));
  const Region word = server->context.register_region(counter).value();
  Bytes& back = keep(Bytes(1 << 20));
  Bytes& large = keep(Bytes(1 << 20));
  relay->silence_after(GetParam());
  const std::array batch = {Op::fetch_add(word.share(), 5),
                            Op::send("small"),
                            Op::write(source, shared.share()).with_notice(3),
                            Op::read(back, shared.share()),
                            Op::send(source),
                            Op::fetch_add(word.share(), 5),
                            Op::flush()};
  ASSERT_EQ(client->worker->post(client->connection, batch).value(), batch.size());

  EXPECT_EQ(run(*server, Op::receive(large)).size, 5);
  EXPECT_EQ(run(*server, Op::receive(large)).value, 3);
  EXPECT_EQ(target, source);
  EXPECT_EQ(run(*server, Op::receive(large)).size, source.size());
  until([&] { return client->count(Kind::kDone) == batch.size(); });
  for (const Event& done : client->events[Kind::kDone]) EXPECT_EQ(done.status, Errc::kOk);
  EXPECT_EQ(client->events[Kind::kDone][5].value, 5);
  EXPECT_EQ(counter[0], std::byte{10});
  EXPECT_EQ(back, source);
  EXPECT_EQ(large, source);
  for (End* end : {client, server}) {
    const ConnectionInfo info = end->info();
    EXPECT_EQ(info.path, "spare");
    EXPECT_THAT(info.reason, HasSubstr("dead path: main: "));
    EXPECT_EQ(info.switch_count, 1);
    EXPECT_EQ(end->count(Kind::kPathChanged), 1);
  }
}

// At once, inside a header, and inside the write, the read and the large message.
INSTANTIATE_TEST_SUITE_P(Bytes, FailoverAt, testing::Values(0, 60, 500000, 1500000, 2700000));

TEST_F(Failover, TheAcceptingEndCanBeTheOneToNotice) {
  start(kTwoPaths + "heartbeat: 1h\nsession_timeout: 24h");
  relay->silence_after(0);
  expect_message_passes(*server, *client);
  EXPECT_EQ(client->info().path, "spare");
}

TEST_F(Failover, TheHeartbeatMovesAnIdleConnection) {
  start(kTwoPaths + "heartbeat: 20ms");
  relay->silence_after(0);
  next(*client, Kind::kPathChanged);
  EXPECT_EQ(client->info().path, "spare");
}

TEST_F(Failover, AddressesOfBothFamiliesSurviveASwitch) {
  start("paths: [{name: main, transport: tcp}, {name: spare, transport: tcp, address: '[::1]'}]",
        "[::1]:0");
  const ConnectionInfo before = client->info();
  relay->silence_after(0);
  expect_message_passes(*client, *server);
  EXPECT_EQ(client->info().path, "spare");
  EXPECT_EQ(client->info().local, before.local);
  EXPECT_EQ(client->info().peer.to_string(), "[::1]:" + std::to_string(relay->address().port()));

  const std::string port =
      std::to_string(server->worker->listen(address_of(":0")).value().address.port());
  for (const std::string host : {"127.0.0.1:", "[::1]:", "[::ffff:127.0.0.1]:"}) {
    connect(*client, address_of(host + port), *server);
    expect_message_passes(*client, *server);
    EXPECT_EQ(server->info().peer, client->info().local);
  }
}

TEST_F(Failover, WithEveryPathDownItWaitsAndRedials) {
  start(kOnePath);
  relay->silence_after(300000);
  client->post(Op::write(source, shared.share()));
  next(*client, Kind::kSuspended);
  EXPECT_EQ(client->info().state, ConnectionState::kSuspended);
  relay->heal();
  EXPECT_EQ(next(*client, Kind::kDone).status, Errc::kOk);
  EXPECT_EQ(target, source);
  EXPECT_EQ(client->info().state, ConnectionState::kRunning);
}

TEST_F(Failover, TheSessionTimeoutTellsUnknownFromNotApplied) {
  start(kOnePath + "session_timeout: 1s");
  relay->silence_after(0);
  client->post(Op::read(source, shared.share()));
  client->post(Op::write(source, shared.share()).with_fence());
  EXPECT_EQ(next(*client, Kind::kClosed).status, Errc::kTimedOut);
  EXPECT_EQ(next(*client, Kind::kDone).status, Errc::kOutcomeUnknown);
  EXPECT_EQ(next(*client, Kind::kDone).status, Errc::kNotApplied);
  EXPECT_NE(next(*server, Kind::kClosed).status, Errc::kOk);
}

TEST_F(Failover, APausedPeerCausesNoSwitchAndNoError) {
  start(kTwoPaths);
  server->paused = true;
  client->post(Op::write(source, shared.share()));
  next(*client, Kind::kSuspended);
  until([&] { return client->info().condition == Condition::kPausedPeer; });
  EXPECT_GE(server->info().since_last_poll, 100ms);
  server->paused = false;
  EXPECT_EQ(next(*client, Kind::kDone).status, Errc::kOk);
  EXPECT_EQ(client->info().switch_count, 0);
}

TEST_F(Failover, ItIsUnprotectedUntilThePathHealsAndThenFailsBack) {
  start(kTwoPaths + "hold_down: 20ms");
  EXPECT_TRUE(client->info().is_protected);
  relay->silence_after(0);
  expect_message_passes(*client, *server);
  EXPECT_FALSE(client->info().is_protected);
  relay->heal();
  until([&] { return client->info().path == "main" && server->info().path == "main"; });
  EXPECT_THAT(server->info().reason, HasSubstr("failback"));
  EXPECT_EQ(client->info().paths[1].state, PathState::kStandby);
  EXPECT_TRUE(client->info().is_protected);
  expect_message_passes(*client, *server);
}

TEST_F(Failover, EitherEndCanPinAPathAndGiveTheChoiceBack) {
  start(kTwoPaths);
  EXPECT_EQ(client->worker->pin(client->connection, "absent").code(), Errc::kInvalidArgument);
  for (End* end : {client, server}) {
    ASSERT_TRUE(end->worker->pin(end->connection, "spare"));
    until([&] { return end->info().path == "spare"; });
    EXPECT_THAT(end->info().reason, HasSubstr("pinned"));
    expect_message_passes(*client, *server);
    ASSERT_TRUE(end->worker->pin(end->connection, "auto"));
    until([&] { return client->info().path == "main" && server->info().path == "main"; });
  }
  EXPECT_EQ(client->count(Kind::kPathChanged), 4);
}

TEST_F(Failover, AnApplicationsPolicyReplacesFailbackButNotFailover) {
  start(kTwoPaths + "hold_down: 1ms");
  std::optional<std::string> choice;
  int asked_while_protected = 0;
  ASSERT_TRUE(server->worker->set_policy(server->connection, [&](const ConnectionInfo& info) {
    if (info.path == "spare" && info.is_protected) ++asked_while_protected;
    return choice;
  }));
  expect_message_passes(*server, *client);
  relay->silence_after(0);
  expect_message_passes(*server, *client);
  relay->heal();
  until([&] { return asked_while_protected >= 3; });
  EXPECT_EQ(client->info().path, "spare");
  choice = "main";
  until([&] { return client->info().path == "main"; });
  EXPECT_THAT(client->info().reason, HasSubstr("policy"));
}

TEST_F(Failover, ASlowReceiverIsNamedAndCausesNoSwitch) {
  start(kTwoPaths);
  constexpr std::size_t kMessages = 48;  // Half again as many as the peer can hold.
  const Buffer message(source.data(), 8192);
  for (std::size_t i = 0; i < kMessages; ++i) run(*client, Op::send(message));
  until([&] { return client->info().condition == Condition::kSlowReceiver; });
  for (std::size_t i = 0; i < kMessages; ++i)
    ASSERT_EQ(run(*server, Op::receive(target)).size, 8192);
  until([&] { return client->info().condition == Condition::kHealthy; });
  EXPECT_EQ(client->info().switch_count, 0);
}

TEST_F(Failover, AnIdleNeighbourLearnsOfADeadPathFromABusyOne) {
  start(kTwoPaths + "heartbeat: 1h\nsession_timeout: 24h");
  const ConnectionId idle = client->connection;
  connect(*client, relay->address(), *server);
  relay->silence_after(0);
  expect_message_passes(*client, *server);
  until([&] { return client->worker->info(idle)->path == "spare"; });
}

TEST_F(Failover, ALargeGroupLeavesADeadPathTogetherAndComesBack) {
  constexpr std::size_t kBusy = 30;
  start(kTwoPaths + "heartbeat: 1h\nsession_timeout: 24h\nhold_down: 20ms");
  std::vector<ConnectionId> all = {client->connection};  // The first stays idle.
  while (all.size() <= kBusy) {
    connect(*client, relay->address(), *server);
    all.push_back(client->connection);
  }
  const auto all_on = [&](std::string_view path) {
    return std::ranges::all_of(
        all, [&](ConnectionId id) { return client->worker->info(id)->path == path; });
  };
  Bytes& counter = keep(Bytes(8));
  const Region word = server->context.register_region(counter).value();
  relay->silence_after(0);
  for (const ConnectionId id : std::span(all).subspan(1)) {
    ASSERT_TRUE(client->worker->post(id, Op::fetch_add(word.share(), 1)));
  }
  until([&] { return client->count(Kind::kDone) == kBusy && all_on("spare"); });
  for (const Event& done : client->events[Kind::kDone]) EXPECT_EQ(done.status, Errc::kOk);
  EXPECT_EQ(counter[0], std::byte{kBusy});
  relay->heal();
  until([&] { return all_on("main"); });
}

TEST_F(Failover, NothingIsReplayedIntoAPeerThatRestartedInSilence) {
  start(kOnePath + "session_timeout: 1h");
  relay->silence_after(0);
  client->post(Op::write(source, shared.share()));
  server->worker.reset();
  End& successor = add_end(config_of(kOnePath));
  const Region same_memory = successor.context.register_region(target).value();
  ASSERT_TRUE(successor.worker->listen(listener.address));
  relay->heal();

  EXPECT_EQ(next(*client, Kind::kClosed).status, Errc::kPeerLost);
  EXPECT_THAT(client->info().error.message, HasSubstr("restarted"));
  EXPECT_EQ(client->info().condition, Condition::kDeadPeer);
  EXPECT_EQ(next(*client, Kind::kDone).status, Errc::kOutcomeUnknown);
  EXPECT_EQ(target, Bytes(1 << 20));
  EXPECT_EQ(successor.count(Kind::kConnected), 0);
}

// The parameter says whether the process that dies is the one that connected.
class KilledPeer : public Rig, public testing::WithParamInterface<bool> {};

TEST_P(KilledPeer, EndsBusyAndIdleConnectionsLongBeforeTheTimeout) {
  const Config config = config_of(kTwoPaths + "session_timeout: 1h");
  Address address = address_of("127.0.0.1:0");
  const Fd listening = listen_socket(address);
  std::array<std::array<Fd, 2>, 2> sockets;
  for (auto& pair : sockets)
    pair = {connect_socket(address), Fd(::accept(listening.get(), nullptr, nullptr))};
  const auto adopt_all = [&](End& end, bool connecting) {
    for (auto& pair : sockets) {
      end.connection = end.worker
                           ->adopt(pair[connecting ? 0 : 1].release(),
                                   connecting ? Role::kConnecting : Role::kAccepting)
                           .value();
      pair = {};
    }
  };

  const pid_t child = ::fork();
  ASSERT_GE(child, 0);
  if (child == 0) {
    ::alarm(120);
    End peer(config);
    adopt_all(peer, GetParam());
    while (true) peer.poll(1s);
  }
  End& end = add_end(config);
  adopt_all(end, !GetParam());
  until([&] { return end.count(Kind::kConnected) == 2; });
  end.post(Op::send(keep(Bytes(1 << 20))));
  end.post(Op::receive(keep(Bytes(8))));
  ::kill(child, SIGKILL);
  ::waitpid(child, nullptr, 0);

  EXPECT_EQ(next(end, Kind::kClosed).status, Errc::kPeerLost);
  EXPECT_EQ(next(end, Kind::kClosed).status, Errc::kPeerLost);
  ASSERT_EQ(end.count(Kind::kDone), 1);
  EXPECT_EQ(next(end, Kind::kDone).status, Errc::kOutcomeUnknown);
  EXPECT_EQ(end.count(Kind::kMessage), 1);
}

INSTANTIATE_TEST_SUITE_P(Leader, KilledPeer, testing::Bool());

}  // namespace
}  // namespace dts::test
