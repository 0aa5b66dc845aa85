#include <gtest/gtest.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <future>
#include <map>
#include <thread>

#include "dts/dts.h"

namespace dts {
namespace {

using namespace std::chrono_literals;

constexpr auto kPatience = 20s;

Engine make_engine(std::size_t queue_depth = 256) {
  const Config config{.paths = {{.name = "tcp"}}, .queue_depth = queue_depth};
  return Engine::create(Context::create(config).value()).value();
}

template <typename T>
bool says(const Result<T>& result, std::string_view words) {
  return !result && result.error().message.find(words) != std::string::npos;
}

class Blocking : public testing::Test {
 protected:
  std::string next_text() { return std::string(server.receive(kPatience).value().text()); }

  std::vector<std::uint64_t> words = std::vector<std::uint64_t>(8);
  Engine near = make_engine(/*queue_depth=*/4);
  Engine far = make_engine();
  Region region = far.context().register_region(words).value();
  Listener listener = far.listen("127.0.0.1:0").value();
  Connection client = near.connect(listener.address().to_string(), kPatience).value();
  Connection server = listener.accept(kPatience).value();
  const std::string large = std::string(300'000, 'L');
};

TEST_F(Blocking, MessagesOfEverySizeArriveInOrderAndThenTheStreamEnds) {
  const std::size_t sizes[] = {0, 1, 1024, 1025, 8192, 8193, 3 << 20, 5};
  const std::jthread sender([&] {
    for (const std::size_t size : sizes)
      EXPECT_TRUE(client.send(std::string(size, 'a' + size % 7)));
    EXPECT_TRUE(client.close());
  });
  for (const std::size_t size : sizes) EXPECT_EQ(next_text(), std::string(size, 'a' + size % 7));
  EXPECT_EQ(server.receive().code(), Errc::kClosed);
  EXPECT_EQ(server.receive().code(), Errc::kClosed);
  EXPECT_EQ(server.send("late").code(), Errc::kClosed);
  EXPECT_TRUE(server.close());
  EXPECT_EQ(server.info().value().state, ConnectionState::kClosed);
}

TEST_F(Blocking, ShortMessagesMayStartAtAnyAddress) {
  std::string text;
  for (char letter = '!'; letter <= '~'; ++letter) text += letter;
  for (std::size_t size = 0; size <= 70; ++size) {
    const std::string_view part = std::string_view(text).substr(size % 7, size);
    ASSERT_TRUE(client.send(part));
    EXPECT_EQ(next_text(), part);
  }
}

TEST_F(Blocking, OneSidedCallsWorkTimedAndUntimed) {
  const RemoteSlice slice = region.share();
  std::string local(5, '?');
  const Region local_region = near.context().register_region(local).value();
  for (const Timeout timeout : {Timeout(), Timeout(kPatience)}) {
    const std::string text = timeout ? "timed" : "plain";
    ASSERT_TRUE(client.write(text, slice.cut(8), 7, timeout));
    EXPECT_EQ(server.receive(timeout).value().notice(), 7U);
    ASSERT_TRUE(client.read(local_region.buffer(), slice.cut(8), timeout));
    EXPECT_EQ(local, text);
    EXPECT_EQ(client.fetch_add(slice, 5, timeout).value(), 0U);
    EXPECT_EQ(client.compare_swap(slice, 4, 9, timeout).value(), 5U);
    EXPECT_EQ(client.compare_swap(slice, 5, 0, timeout).value(), 5U);

    EXPECT_EQ(client.read(local, slice.cut(62), timeout).code(), Errc::kOutOfBounds);
    EXPECT_EQ(local, text);
    EXPECT_EQ(client.send({nullptr, 1}, timeout).code(), Errc::kInvalidArgument);
    EXPECT_TRUE(client.flush(timeout));
  }
}

TEST_F(Blocking, ATimedOutReceiveLosesNothing) {
  EXPECT_EQ(server.receive(1ms).code(), Errc::kTimedOut);
  ASSERT_TRUE(client.send("first"));
  ASSERT_TRUE(client.send(std::string(2000, 's')));
  ASSERT_TRUE(client.close());
  EXPECT_EQ(server.receive(0s).value().text(), "first");
  EXPECT_EQ(server.receive(0s).value().text(), std::string(2000, 's'));
}

TEST_F(Blocking, AMessageOverTheLimitStaysNext) {
  for (const std::size_t size : {100, 5000}) {
    ASSERT_TRUE(client.send(std::string(size, 'x')));
    const auto refused = server.receive({}, size - 1);
    EXPECT_EQ(refused.code(), Errc::kTooSmall);
    EXPECT_TRUE(says(refused, std::to_string(size) + " bytes"));
    EXPECT_EQ(server.receive({}, size).value().bytes().size(), size);
  }
}

TEST_F(Blocking, ATimedOutSendGivesItsBufferBackAndSaysWhereItStands) {
  for (const char letter : {'a', 'b', 'c', 'd', 'e'}) {
    std::string text(large.size(), letter);
    const Result<> sent = client.send(text, 1ms);
    std::ranges::fill(text, '!');
    EXPECT_EQ(sent.code(), Errc::kTimedOut);
    EXPECT_TRUE(says(sent, letter == 'e' ? "never posted" : "still pending"));
  }
  const std::jthread sender([&] { EXPECT_TRUE(client.send("next")); });
  for (const char letter : {'a', 'b', 'c', 'd'}) {
    EXPECT_EQ(next_text(), std::string(large.size(), letter));
  }
  EXPECT_EQ(next_text(), "next");
}

TEST_F(Blocking, ATimedOutReadLeavesItsBufferAloneAfterwards) {
  ASSERT_EQ(client.send(large, 0s).code(), Errc::kTimedOut);  // Holds up later completions.
  std::string local(8, '?');
  EXPECT_EQ(client.read(local, region.share(), 0s).code(), Errc::kTimedOut);
  std::ranges::fill(local, '?');
  EXPECT_EQ(next_text(), large);
  ASSERT_TRUE(client.flush());
  EXPECT_EQ(local, "????????");
}

TEST_F(Blocking, ManyThreadsShareOneConnection) {
  constexpr int kThreads = 8;
  constexpr int kRounds = 100;
  std::atomic<int> total = 0;
  std::vector<std::jthread> threads;
  for (int i = 0; i < kThreads; ++i) {
    threads.emplace_back([&] {
      for (int round = 0; round < kRounds; ++round) {
        EXPECT_TRUE(client.fetch_add(region.share(), 1));
        EXPECT_TRUE(client.send(std::to_string(round)));
        total += std::stoi(next_text());
      }
    });
  }
  threads.clear();
  EXPECT_EQ(client.fetch_add(region.share(), 0).value(), std::uint64_t{kThreads} * kRounds);
  EXPECT_EQ(total, kThreads * kRounds * (kRounds - 1) / 2);
}

TEST_F(Blocking, AbortEndsTheCallsThatWaitAndNamesTheCause) {
  const std::jthread receiver([&] { EXPECT_EQ(client.receive().code(), Errc::kAborted); });
  const std::jthread sender([&] {
    const Result<> sent = client.send(large);
    EXPECT_EQ(sent.code(), Errc::kOutcomeUnknown);
    EXPECT_TRUE(says(sent, client.info().value().error.message));
  });
  ASSERT_EQ(server.receive(kPatience, 0).code(), Errc::kTooSmall);  // The send is under way.
  client.abort();
  EXPECT_EQ(client.close().code(), Errc::kAborted);
  const Errc seen = server.receive(kPatience).code();
  EXPECT_EQ(seen, server.info().value().error.code);
}

TEST_F(Blocking, ATimedOutCloseGoesOn) {
  ASSERT_EQ(client.send(large, 0s).code(), Errc::kTimedOut);
  EXPECT_TRUE(says(client.close(1ms), "still pending"));
  EXPECT_EQ(client.close(1ms).code(), Errc::kTimedOut);
  EXPECT_EQ(next_text(), large);
  EXPECT_TRUE(client.close());
}

TEST_F(Blocking, ClosingSecondDropsUnreadMessages) {
  ASSERT_TRUE(client.send("unread"));
  ASSERT_TRUE(client.close());
  EXPECT_TRUE(server.close());
  EXPECT_EQ(server.receive().code(), Errc::kClosed);
}

TEST_F(Blocking, AHandleKeepsItsEngineAndClosesWhenDestroyed) {
  ASSERT_TRUE(make_engine().connect(listener.address()).value().send("parting"));
  server = listener.accept(kPatience).value();
  EXPECT_EQ(next_text(), "parting");
  EXPECT_EQ(server.receive().code(), Errc::kClosed);
  EXPECT_EQ(client.receive().code(), Errc::kClosed);  // The assignment closed its peer.
}

TEST_F(Blocking, ABurstOfConnectsWaitsItsTurn) {
  constexpr int kClients = 300;
  std::vector<Connection> waiting;
  for (int i = 0; i < kClients; ++i) {
    waiting.push_back(near.connect(listener.address()).value());
    ASSERT_TRUE(waiting.back().send(std::to_string(i)));
  }
  for (int i = 0; i < kClients; ++i) {
    EXPECT_EQ(listener.accept(kPatience).value().receive(kPatience).value().text(),
              std::to_string(i));
  }
  EXPECT_EQ(listener.accept(1ms).code(), Errc::kTimedOut);
}

TEST_F(Blocking, ConnectTriesEachAddressOfAList) {
  const Address refusing = far.listen("127.0.0.1:0").value().address();
  const std::string port = std::to_string(listener.address().port());
  for (const std::string& good : {"127.0.0.1:" + port, "localhost:" + port}) {
    const auto connection = near.connect(refusing.to_string() + ", " + good, kPatience);
    ASSERT_TRUE(connection) << connection.error().message;
    EXPECT_EQ(connection->info()->peer, listener.address());
  }
  const Address other = Address::parse("127.0.0.2:" + port).value();
  const auto failed = near.connect(std::array{refusing, other});
  EXPECT_EQ(failed.code(), Errc::kRefused);
  EXPECT_TRUE(says(failed, refusing.to_string()) && says(failed, other.to_string()));
  EXPECT_EQ(near.connect(other.to_string() + ",").code(), Errc::kInvalidArgument);
}

TEST_F(Blocking, ClosingAListenerEndsAcceptButNotItsConnections) {
  const std::jthread acceptor([&] { EXPECT_EQ(listener.accept().code(), Errc::kClosed); });
  listener.close();
  EXPECT_EQ(near.connect(listener.address()).code(), Errc::kRefused);
  ASSERT_TRUE(client.send("still here"));
  EXPECT_EQ(next_text(), "still here");
}

TEST_F(Blocking, AdoptsSocketsAndTimesOutOnASilentPeer) {
  const Address any = Address::parse("127.0.0.1:0").value();
  const int listening = socket(AF_INET, SOCK_STREAM, 0);
  sockaddr_in bound{};
  socklen_t size = sizeof(bound);
  auto* name = reinterpret_cast<sockaddr*>(&bound);
  ASSERT_EQ(bind(listening, any.data(), any.size()) | listen(listening, 4) |
                getsockname(listening, name, &size),
            0);
  const int dialled = socket(AF_INET, SOCK_STREAM, 0);
  ASSERT_EQ(connect(dialled, name, size), 0);
  std::jthread other([&] { client = near.adopt(dialled, Role::kConnecting).value(); });
  Connection adopted = far.adopt(accept(listening, nullptr, nullptr), Role::kAccepting).value();
  other.join();
  ASSERT_TRUE(client.send("adopted"));
  EXPECT_EQ(adopted.receive().value().text(), "adopted");

  EXPECT_EQ(near.connect(Address::from_sockaddr(name), 1ms).code(), Errc::kTimedOut);
  EXPECT_EQ(near.connect("no port").code(), Errc::kInvalidArgument);
  close(listening);
}

TEST_F(Blocking, TheEngineThreadsTakeNoSignals) {
  int engines = 0;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    std::ifstream status(task.path() / "status");
    std::string line;
    if (!std::getline(status, line) || !line.ends_with("dts-engine")) continue;
    while (std::getline(status, line) && !line.starts_with("SigBlk:")) {
    }
    EXPECT_NE(std::stoull(line.substr(7), nullptr, 16) & (1U << (SIGINT - 1)), 0U);
    ++engines;
  }
  EXPECT_EQ(engines, 2);
}

TEST(BlockingPaths, APinAndAPolicyMoveTheConnectionAndTheListenerHearsOfIt) {
  const Config config =
      Config::parse("paths: [{name: a, transport: tcp}, {name: b, transport: tcp}]").value();
  const Engine engine = Engine::create(Context::create(config).value()).value();
  Listener listener = engine.listen("127.0.0.1:0").value();
  std::map<std::string, std::promise<void>> reached;
  auto on_a = reached["a"].get_future(), on_b = reached["b"].get_future();
  Connection client = engine.connect(listener.address()).value();
  const Connection server = listener.accept().value();
  client.on_path_change([&](const ConnectionInfo& info) {
    if (auto waiting = reached.extract(info.switch_count == 0 ? "" : info.path))
      waiting.mapped().set_value();
  });

  ASSERT_TRUE(client.pin("b"));
  ASSERT_EQ(on_b.wait_for(std::chrono::minutes(1)), std::future_status::ready);
  ASSERT_TRUE(client.set_policy([](const ConnectionInfo&) { return "a"; }));
  ASSERT_EQ(on_a.wait_for(std::chrono::minutes(1)), std::future_status::ready);
  EXPECT_EQ(client.info()->switch_count, 2);
}

TEST_F(Blocking, APolicyRunsOnTheEnginesThreadWhileTheCallerPollsAndMayCallIn) {
  const auto caller = std::this_thread::get_id();
  std::atomic<int> asked = 0;
  ASSERT_TRUE(client.set_policy([&](const ConnectionInfo&) {
    EXPECT_NE(std::this_thread::get_id(), caller);
    EXPECT_TRUE(client.info());
    if (++asked == 2) {
      EXPECT_TRUE(server.send("asked twice"));
    }
    return std::nullopt;
  }));
  EXPECT_EQ(client.receive(kPatience).value().text(), "asked twice");
  ASSERT_TRUE(client.set_policy({}));  // It must have stopped before `asked` goes.
}

}  // namespace
}  // namespace dts
