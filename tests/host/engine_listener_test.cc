// One thread that receives from all of a listener's connections.
#include <poll.h>

#include <future>
#include <map>

#include "tests/host/engine_rig.h"

namespace dts::test {
namespace {

using namespace std::chrono_literals;

class Serving : public EngineRig {
 protected:
  Connection dial() { return near.connect(listener.address(), kPatience).value(); }
  Incoming next() { return listener.receive(kPatience).value(); }
};

TEST_F(Serving, EveryClientIsAnsweredInOrderAndItsEndIsReportedOnce) {
  constexpr int kClients = 5;
  constexpr int kRounds = 12;
  const auto request = [](int round) {
    return std::string(std::size_t{1} << (round * 3 / 2), 'r');
  };
  std::vector<std::jthread> clients;
  clients.reserve(kClients);
  for (int i = 0; i < kClients; ++i) {
    clients.emplace_back([&] {
      Connection own = dial();
      for (int round = 0; round < kRounds; ++round) {
        EXPECT_TRUE(own.send(request(round)));
        EXPECT_EQ(own.receive(kPatience).value().text(), std::to_string(round));
      }
    });
  }
  std::map<ConnectionId, int> rounds;
  for (int ended = 0; ended < kClients;) {
    auto [from, message] = next();
    int& round = rounds[from.id()];
    if (message) {
      EXPECT_EQ(message->text(), request(round));
      EXPECT_TRUE(from.send(std::to_string(round++)));
    } else {
      EXPECT_TRUE(message.code() == Errc::kClosed && round == kRounds);
      ++ended;
    }
  }
  EXPECT_EQ(listener.receive(1ms).code(), Errc::kTimedOut);
  EXPECT_EQ(listener.accept(0s).code(), Errc::kTimedOut);
}

TEST_F(Serving, AClientWithMuchToSayTakesTurnsWithTheOthers) {
  Connection quiet = dial();
  for (int i = 0; i < 10; ++i) ASSERT_TRUE(client.send("loud"));
  ASSERT_TRUE(quiet.send("quiet") && quiet.flush() && client.flush());
  const std::string first(next().message->text());
  EXPECT_NE(next().message->text(), first);
}

TEST_F(Serving, AClientThatStopsInMidMessageHoldsNobodyUp) {
  Worker stalled = Worker::create(near.context()).value();
  const ConnectionId id = stalled.connect(listener.address()).value();
  ASSERT_TRUE(stalled.post(id, Operation::send(local.buffer())));
  auto accepted = std::async([&] {
    Connection connection = listener.accept(kPatience).value();
    EXPECT_EQ(connection.receive(kPatience, 0).code(), Errc::kTooSmall);
    return connection;
  });
  while (accepted.wait_for(0s) != std::future_status::ready) stalled.poll(1ms);
  EXPECT_EQ(listener.receive(1ms).code(), Errc::kTimedOut);
  ASSERT_TRUE(client.send("prompt"));
  EXPECT_EQ(next().message.value().text(), "prompt");
  accepted.get().abort();
  stalled.abort(id);
}

TEST_F(Serving, TheCallerMayTakeWhatFollowsItself) {
  ASSERT_TRUE(client.send("header"));
  Batch body =
      client.submit(std::array{Operation::send(local.buffer()), Operation::send("again")}).value();
  Incoming incoming = next();
  EXPECT_EQ(incoming.connection.id(), server.id());
  EXPECT_EQ(incoming.connection.receive_into(shared.buffer(), kPatience).value().size,
            target.size());
  EXPECT_EQ(next().message.value().text(), "again");
  EXPECT_EQ(target, source);
}

TEST_F(Serving, AMessageOverTheLimitHandsItsConnectionOver) {
  Connection other = dial();
  ASSERT_TRUE(other.send("too long"));
  std::optional incoming = listener.receive(kPatience, 4).value();
  EXPECT_EQ(incoming->message.code(), Errc::kTooSmall);
  EXPECT_EQ(listener.receive(1ms).code(), Errc::kTimedOut);
  EXPECT_EQ(incoming->connection.receive(kPatience).value().text(), "too long");
  incoming.reset();
  EXPECT_EQ(other.receive(kPatience).code(), Errc::kClosed);
}

TEST(Accepting, AClientThatGoesAtAnyStepOfItsConnectFreesItsPlace) {
  const Context context =
      Context::create({.paths = {{.name = "tcp"}}, .session_timeout = 200ms, .connections_max = 1})
          .value();
  const Engine dialler = Engine::create(context).value();
  bool connected = false;
  for (int steps = 0; !connected; ++steps) {
    Listener listener = Engine::create(context).value().listen("127.0.0.1:0").value();
    std::optional client = Worker::create(context).value();
    ASSERT_TRUE(client->connect(listener.address()));
    for (int step = steps; step >= 0 && !connected; --step) {
      pollfd readable{.fd = client->fd(), .events = POLLIN};
      if (client->prepare_to_sleep()) poll(&readable, 1, kPatience / 1ms);
      if (step != 0) connected = !client->poll().empty();
    }
    client.reset();
    spin_until([&] { return dialler.connect(listener.address()).code() == Errc::kOk; });
  }
}

TEST_F(Serving, AConnectionLivesWhileTheListenerOrAHandleKeepsIt) {
  Connection kept = dial();
  Connection dropped = dial();
  ASSERT_TRUE(kept.send("kept"));
  next();
  Connection handle = listener.accept(0s).value();  // It can still be accepted.
  ASSERT_TRUE(dropped.send("dropped"));
  ASSERT_TRUE(next().connection.send("parting"));

  auto waiting = std::async(std::launch::async, [&] { return listener.receive().code(); });
  listener.close();
  EXPECT_EQ(waiting.get(), Errc::kClosed);
  EXPECT_EQ(dropped.receive(kPatience).value().text(), "parting");
  EXPECT_EQ(dropped.receive(kPatience).code(), Errc::kClosed);
  ASSERT_TRUE(kept.send("still here"));
  EXPECT_EQ(handle.receive(kPatience).value().text(), "still here");
}

}  // namespace
}  // namespace dts::test
