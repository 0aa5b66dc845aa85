#include <gtest/gtest.h>
#include <poll.h>

#include <atomic>
#include <thread>

#include "dts/worker.h"

namespace dts {
namespace {

using namespace std::chrono_literals;
using Kind = Event::Kind;

constexpr auto kPatience = 60s;

// One thread uses both ends, so each end's peer makes progress only in the background.
class BackgroundProgress : public testing::Test {
 protected:
  BackgroundProgress() {
    outgoing = client.connect(server.listen(Address::parse("127.0.0.1:0").value()).value().address)
                   .value();
    next(client, Kind::kConnected);
    incoming = next(server, Kind::kConnected).connection;
  }

  static Event next(Worker& worker, Kind kind) {
    for (const auto limit = std::chrono::steady_clock::now() + kPatience;
         std::chrono::steady_clock::now() < limit;) {
      for (const Event& event : worker.poll(kPatience)) {
        if (event.kind == kind) return event;
      }
    }
    throw std::runtime_error("no such event");
  }

  const Context context = Context::create(Config::parse(R"(
    paths: [{name: a, transport: tcp}, {name: b, transport: tcp}]
    heartbeat: 1h
    session_timeout: 2h)")
                                              .value())
                              .value();
  std::vector<std::uint64_t> words = std::vector<std::uint64_t>(1 << 20);
  const std::vector<std::uint64_t> source = std::vector<std::uint64_t>(words.size() - 1, 7);
  Region region = context.register_region(words).value();
  Worker client = Worker::create(context, {.background_progress = true}).value();
  Worker server = Worker::create(context, {.background_progress = true}).value();
  ConnectionId outgoing{};
  ConnectionId incoming{};
};

TEST_F(BackgroundProgress, TransfersGoOnWhileNeitherEndPollsAndTheirEventsWait) {
  const std::array operations{Operation::write(source, region.share().cut(8)).with_id(1),
                              Operation::fetch_add(region.share(), 1).with_id(2)};
  ASSERT_EQ(client.post(outgoing, operations).value(), 2U);
  const auto limit = std::chrono::steady_clock::now() + kPatience;
  while (std::atomic_ref(words[0]) == 0) ASSERT_LT(std::chrono::steady_clock::now(), limit);
  EXPECT_EQ(words.back(), 7U);
  EXPECT_EQ(next(client, Kind::kDone).id, 1U);
}

TEST_F(BackgroundProgress, EventsAndClosedConnectionsStayUntilTheNextPoll) {
  server.abort(incoming);
  std::span<const Event> events;
  while (events.empty()) events = server.poll(kPatience);
  // The background thread accepts another connection, and queues its event.
  const Address address = server.listen(Address::parse("127.0.0.1:0").value()).value().address;
  ASSERT_TRUE(client.connect(address));
  next(client, Kind::kConnected);
  EXPECT_EQ(events.back().kind, Kind::kClosed);
  EXPECT_EQ(server.info(incoming).value().error.code, Errc::kAborted);
  next(server, Kind::kConnected);
  EXPECT_FALSE(server.info(incoming));
}

TEST_F(BackgroundProgress, ItsDescriptorAndWakeEndASleep) {
  std::string text(2, '?');
  pollfd readable{.fd = server.fd(), .events = POLLIN};
  ASSERT_TRUE(server.post(incoming, Operation::receive(text)));
  while (!server.prepare_to_sleep()) server.poll();
  EXPECT_EQ(poll(&readable, 1, 0), 0);
  ASSERT_TRUE(client.post(outgoing, Operation::send("hi")));
  EXPECT_EQ(poll(&readable, 1, kPatience / 1ms), 1);
  EXPECT_EQ(server.poll().size(), 1U);

  while (!server.prepare_to_sleep()) server.poll();
  server.wake();
  EXPECT_EQ(poll(&readable, 1, 0), 1);
  EXPECT_TRUE(server.poll(1h).empty());
  const std::jthread waker([this] { server.wake(); });
  EXPECT_TRUE(server.poll(1h).empty());
}

TEST_F(BackgroundProgress, APolicyRunsInsidePollAndMayCallTheWorker) {
  const auto caller = std::this_thread::get_id();
  ASSERT_TRUE(client.set_policy(outgoing, [&](const ConnectionInfo&) {
    EXPECT_EQ(std::this_thread::get_id(), caller);
    EXPECT_TRUE(client.info(outgoing));
    return "b";
  }));
  next(client, Kind::kPathChanged);
  EXPECT_EQ(client.info(outgoing)->path, "b");
  EXPECT_EQ(client.pin(outgoing, "c").code(), Errc::kInvalidArgument);
}

}  // namespace
}  // namespace dts
