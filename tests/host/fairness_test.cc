// Connections on one worker take turns. Both ends run in one thread, so the counts do not depend on
// the machine's speed.
#include <utility>

#include "tests/host/rig.h"

namespace dts::test {
namespace {

using Op = Operation;
constexpr std::size_t kChunkBytes = 16 << 10;
constexpr std::size_t kChunks = 256;
// A round trip takes a few turns, and each turn moves one chunk. Were a turn to last until the
// socket is full, the whole operation would take only a handful.
constexpr std::size_t kRoundTripsMin = kChunks / 8;

Config config() {
  Config made = config_of("paths: [{name: tcp, transport: tcp}]");
  made.chunk_size = kChunkBytes;
  return made;
}

class Fairness : public Rig {
 protected:
  void SetUp() override {
    const Address address = server.worker->listen(address_of("127.0.0.1:0")).value().address;
    connect(client, address, server);
    bulk = client.connection;
    bulk_at_server = server.connection;
    connect(client, address, server);
  }

  // Starts `operation` on the bulk connection, and counts the other's round trips until it is done.
  std::size_t round_trips_during(const Operation& operation) {
    EXPECT_EQ(client.worker->post(bulk, operation).value(), 1U);
    std::size_t round_trips = 0;
    bool done = false;
    start_round_trip();
    until([&] {
      for (const Event& event : std::exchange(server.events[Kind::kMessage], {})) {
        EXPECT_EQ(event.status, Errc::kOk);
        if (event.connection != bulk_at_server) server.post(Op::send(echoed));
      }
      for (const Event& event : std::exchange(client.events[Kind::kDone], {})) {
        EXPECT_EQ(event.status, Errc::kOk);
        done |= event.connection == bulk;
      }
      if (!done && !std::exchange(client.events[Kind::kMessage], {}).empty()) {
        EXPECT_EQ(pong, ping);
        ping = pattern(ping.size(), ++round_trips);
        start_round_trip();
      }
      return done;
    });
    return round_trips;
  }

  void start_round_trip() {
    server.post(Op::receive(echoed));
    client.post(Op::receive(pong));
    client.post(Op::send(ping));
  }

  End& client = add_end(config());
  End& server = add_end(config());
  ConnectionId bulk{};
  ConnectionId bulk_at_server{};
  Bytes& ping = keep(pattern(64, 0));
  Bytes& echoed = keep(Bytes(64));
  Bytes& pong = keep(Bytes(64));
  Bytes& source = keep(pattern(kChunks * kChunkBytes, 1));
  Bytes& target = keep(Bytes(source.size()));
};

TEST_F(Fairness, RoundTripsGoOnDuringALongWrite) {
  const Region region = server.context.register_region(target).value();
  EXPECT_GE(round_trips_during(Op::write(source, region.share())), kRoundTripsMin);
  EXPECT_TRUE(target == source);
}

TEST_F(Fairness, RoundTripsGoOnDuringALongRead) {
  const Region region = server.context.register_region(source).value();
  EXPECT_GE(round_trips_during(Op::read(target, region.share())), kRoundTripsMin);
  EXPECT_TRUE(target == source);
}

TEST_F(Fairness, RoundTripsGoOnDuringALongMessage) {
  ASSERT_EQ(server.worker->post(bulk_at_server, Op::receive(target)).value(), 1U);
  EXPECT_GE(round_trips_during(Op::send(source)), kRoundTripsMin);
  EXPECT_TRUE(target == source);
}

}  // namespace
}  // namespace dts::test
