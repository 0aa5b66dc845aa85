// Each test runs again and again, with the next of its allocations failing each time.
#include <spdlog/logger.h>

#include <array>
#include <set>

#include "dts/logging.h"
#include "tests/host/allocation_failure.h"
#include "tests/host/rig.h"

namespace dts::test {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kLongShortageCalls = 12;

TEST(Allocation, ASetUpCallFailsAloneAndSaysWhy) {
  Bytes memory(64);
  for (const std::size_t calls : {0, 1}) {
    for (std::size_t spared = 0;; ++spared) {
      AllocationFailure failure(spared, calls);
      const auto insist = [&](auto call) {
        if (auto first = failure.run(call)) {
          return std::move(*first);
        } else {
          EXPECT_EQ(first.code(), Errc::kExhausted) << spared << ": " << first.error().message;
          EXPECT_EQ(first.error().message, "out of memory");
        }
        return call().value();
      };
      const Config config = insist([] {
        return Config::parse("paths: [{name: a, transport: roce}, {name: b, transport: datagram}]");
      });
      const Address address = insist([] { return Address::parse("[::ffff:127.0.0.1]:0"); });
      const Context context = insist([&] { return Context::create(config); });
      Region region = insist([&] { return context.register_region(memory); });
      std::optional worker = insist([&] { return Worker::create(context); });
      const ListenerInfo listener = insist([&] { return worker->listen(address); });
      const ConnectionId id = insist([&] { return worker->connect(listener.address); });
      insist([&] { return worker->info(id); });
      failure.run([&] {
        worker->abort(id);
        worker.reset();
        region.revoke();
      });
      if (!failure.has_begun()) break;
    }
  }
}

class Relistening : public Rig {};

TEST_F(Relistening, AListenThatFailsLeavesAStoppedPortStopped) {
  const Config config = config_of("paths: [{name: tcp, transport: tcp}]");
  End& server = add_end(config);
  const ListenerInfo first = server.worker->listen(address_of("127.0.0.1:0")).value();
  connect(add_end(config), first.address, server);  // It keeps the port open.
  server.worker->stop_listening(first.id);
  for (std::size_t spared = 0;; ++spared) {
    if (AllocationFailure(spared).run([&] { return server.worker->listen(first.address); })) break;
    End& late = add_end(config);
    late.connection = late.worker->connect(first.address).value();
    until([&] { return late.count(Kind::kClosed) + late.count(Kind::kConnected) != 0; });
    ASSERT_EQ(late.count(Kind::kConnected), 0) << spared;
  }
}

// One end of a connection that posts a list of operations, as far as it is let.
struct Party {
  void post(AllocationFailure& failure) {
    if (closed || id == ConnectionId{} || posted == wanted) return;
    const auto taken = failure.run(
        [&] { return end.worker->post(id, std::span(operations).first(wanted).subspan(posted)); });
    if (taken) posted += *taken;
  }

  void poll(AllocationFailure& failure, std::chrono::nanoseconds timeout) {
    for (const Event& event : failure.run([&] { return end.worker->poll(timeout); })) {
      if (event.connection == end.connection) {
        EXPECT_NE(event.kind, Kind::kClosed) << "the idle connection has ended";
      } else if (event.kind == Kind::kConnected) {
        id = event.connection;
      } else if (event.kind == Kind::kClosed) {
        EXPECT_EQ(event.connection, id);
        closed = event.status;
      } else if (event.kind == Kind::kDone || event.kind == Kind::kMessage) {
        EXPECT_EQ(event.id, outcomes.size());
        outcomes.push_back(event);
      }
    }
  }

  void add(const Operation& operation) {
    operations.push_back(operation);
    operations.back().id = operations.size() - 1;
  }

  End& end;
  ConnectionId id{};
  std::vector<Operation> operations;
  std::size_t wanted = 0;
  std::size_t posted = 0;
  std::vector<Event> outcomes;
  std::optional<Errc> closed;
};

struct Shortage {
  const char* transport;  // Of the first path.
  std::size_t calls;
};

class Life : public Rig, public testing::WithParamInterface<Shortage> {
 protected:
  Life() { set_logger(std::make_shared<spdlog::logger>("silent")); }

  // Connects, runs each kind of operation on each of two paths, and closes. Returns how it ended.
  Errc live(AllocationFailure& failure, End& near, End& far, const Address& address) {
    const std::array messages{pattern(100, 1), pattern(3000, 2), pattern(40'000, 3)};
    const Bytes written = pattern(70'000, 4);
    Bytes target(written.size());
    Bytes read(written.size());
    std::vector<Bytes> received(2 * messages.size(), Bytes(40'000));
    const Region region = far.context.register_region(target).value();
    const std::array<Buffer, 2> halves{std::span(read).first(10), std::span(read).subspan(10)};

    Party client{near};
    Party server{far};
    for (int path = 0; path < 2; ++path) {
      for (const Bytes& message : messages) client.add(Operation::send(message));
      client.add(Operation::write(written, region.share()));
      client.add(Operation::read(halves, region.share()));
    }
    client.wanted = client.operations.size() / 2;
    client.add(Operation::close());
    for (Bytes& buffer : received) server.add(Operation::receive(buffer));
    server.wanted = received.size();

    const auto id = failure.run([&] { return near.worker->connect(address); });
    if (!id) return id.code();
    client.id = *id;
    bool pinned = false;
    until([&] {
      for (Party* party : {&client, &server}) {
        party->post(failure);
        party->poll(failure, 0s);
      }
      if (!client.closed && client.outcomes.size() == client.operations.size() / 2) {
        pinned = pinned || failure.run([&] { return near.worker->pin(*id, "b"); });
        if (near.worker->info(*id)->path == "b") client.wanted = client.operations.size();
      }
      return client.closed && (server.closed || server.id == ConnectionId{});
    });

    EXPECT_EQ(client.outcomes.size(), client.posted);
    EXPECT_EQ(server.outcomes.size(), server.posted);
    std::size_t whole = 0;
    for (const Event& event : server.outcomes) {
      if (event.status != Errc::kOk) continue;
      EXPECT_EQ(event.id, whole++) << "a gap";
      received[event.id].resize(event.size);
      EXPECT_TRUE(received[event.id] == messages[event.id % messages.size()]);
    }
    if (client.closed == Errc::kOk) {
      EXPECT_TRUE(read == written);
      EXPECT_TRUE(whole == received.size() || server.closed == Errc::kExhausted);
    }
    return *client.closed;
  }
};

TEST_P(Life, AFailedAllocationCostsAtMostItsOwnConnection) {
  const Config config = config_of(
      std::string("paths: [{name: a, transport: ") + GetParam().transport +
      "}, {name: b, transport: tcp}]\ndetect_floor: 10s\nhold_down: 1ms\nfirst_path_wait: 100ms");
  End& near = add_end(config);
  End& far = add_end(config);
  const Address address = far.worker->listen(address_of("127.0.0.1:0")).value().address;
  // The idle connection is on TCP, because on a datagram link its own heartbeat needs memory.
  connect(near, address, far);
  near.worker->pin(near.connection, "b").value();
  until([&] { return near.info().path == "b" && far.info().path == "b"; });

  std::set<Errc> endings;
  for (std::size_t spared = 0; !HasFailure(); ++spared) {
    SCOPED_TRACE(spared);
    AllocationFailure failure(spared, GetParam().calls);
    near.paused = far.paused = true;
    const Errc ending = live(failure, near, far, address);
    near.paused = far.paused = false;
    expect_message_passes(near, far);
    if (!failure.has_begun()) {
      EXPECT_EQ(ending, Errc::kOk);
      break;
    }
    EXPECT_NE(ending, Errc::kTimedOut);
    EXPECT_NE(ending, Errc::kProtocol);
    endings.insert(ending);
  }
  EXPECT_TRUE(endings.contains(Errc::kExhausted));
}

INSTANTIATE_TEST_SUITE_P(Allocation, Life,
                         testing::Values(Shortage{"tcp", 0}, Shortage{"tcp", kLongShortageCalls},
                                         Shortage{"datagram", 0},
                                         Shortage{"datagram", kLongShortageCalls}));

}  // namespace
}  // namespace dts::test
