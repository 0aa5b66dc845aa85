// Striping over real sockets, of which the first goes through a relay that falls silent.
#include <gmock/gmock.h>

#include "tests/host/relayed.h"

namespace dts::test {
namespace {

using Op = Operation;

std::string paths_with(std::string_view second) {
  return "paths: [{name: main, transport: tcp}, {name: second, transport: " + std::string(second) +
         ", address: 127.0.0.2}, {name: spare, transport: tcp, address: 127.0.0.3}]\n"
         "detect_floor: 200ms\nhold_down: 10ms\nhold_down_max: 10ms\n";
}
const std::string kStripe = "stripe: [main, second]\n";

class Stripe : public Relayed, public testing::WithParamInterface<const char*> {
 protected:
  void start_striping() {
    start(paths_with(GetParam()) + kStripe);
    // The peer's greeting on the second path may still be on its way.
    until([&] { return run(*client, Op::write(source, shared.share())), bytes(1) != 0; });
  }
  std::uint64_t bytes(std::size_t path) const { return client->info().paths[path].striped_bytes; }

  void expect_all_to_pass(unsigned seed) {
    source = pattern(source.size(), seed);
    const std::array batch = {Op::write(source, shared.share()).with_notice(seed),
                              Op::read(back_, shared.share()), Op::send(source)};
    ASSERT_EQ(client->worker->post(client->connection, batch).value(), batch.size());
    EXPECT_EQ(run(*server, Op::receive(large_)).value, seed);
    EXPECT_EQ(target, source);
    EXPECT_EQ(run(*server, Op::receive(large_)).size, source.size());
    for (std::size_t i = 0; i < batch.size(); ++i)
      EXPECT_EQ(next(*client, Kind::kDone).status, Errc::kOk);
    EXPECT_EQ(back_, source);
    EXPECT_EQ(large_, source);
  }

  Bytes& back_ = keep(Bytes(1 << 20));
  Bytes& large_ = keep(Bytes(1 << 20));
};

TEST_P(Stripe, WritesReadsAndMessagesUseThePathsOfTheStripe) {
  start_striping();
  const std::uint64_t before = bytes(0) + bytes(1);
  expect_all_to_pass(2);
  EXPECT_EQ(bytes(0) + bytes(1) - before, 3 * source.size());
  EXPECT_NE(bytes(0), 0);
  EXPECT_THAT(client->info().paths,
              testing::ElementsAre(testing::Field(&PathInfo::is_striping, true),
                                   testing::Field(&PathInfo::is_striping, true),
                                   testing::Field(&PathInfo::is_striping, false)));
}

TEST_P(Stripe, ADeadPathDropsOutAndRejoins) {
  start_striping();
  relay->silence_after(100'000);
  for (unsigned seed = 2; client->info().path == "main"; ++seed) expect_all_to_pass(seed);
  EXPECT_EQ(client->info().path, "second");
  EXPECT_EQ(bytes(2), 0);
  relay->heal();
  const std::uint64_t before = bytes(0);
  until([&] { return client->info().paths[0].is_striping; });
  until([&] { return run(*client, Op::write(source, shared.share())), bytes(0) != before; });
  expect_all_to_pass(1);
}

TEST_P(Stripe, ARefusedWriteFailsAloneAndPlacesNothing) {
  start_striping();
  RemoteSlice beyond = shared.share();
  ++beyond.offset;
  const Bytes& other = keep(pattern(source.size(), 9));
  EXPECT_EQ(run(*client, Op::write(other, beyond)).status, Errc::kOutOfBounds);
  EXPECT_EQ(target, source);
  expect_all_to_pass(3);
}

INSTANTIATE_TEST_SUITE_P(Second, Stripe, testing::Values("tcp", "datagram"));

TEST_F(Rig, AnEndThatDoesNotStripeGetsOnePath) {
  for (const bool leader_stripes : {false, true}) {
    End& client = add_end(config_of(paths_with("tcp") + (leader_stripes ? kStripe : "")));
    End& server = add_end(config_of(paths_with("tcp") + (leader_stripes ? "" : kStripe)));
    connect(client, server.worker->listen(address_of("127.0.0.1:0")).value().address, server);
    Bytes& target = keep(Bytes(16 << 20));
    const Region region = server.context.register_region(target).value();
    EXPECT_EQ(run(client, Op::write(keep(pattern(target.size(), 1)), region.share())).status,
              Errc::kOk);
    for (const PathInfo& path : client.info().paths) EXPECT_EQ(path.striped_bytes, 0);
  }
}

}  // namespace
}  // namespace dts::test
