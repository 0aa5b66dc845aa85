// Regions, queue pairs and processes that begin and end at awkward moments, on real RoCE. Both ends
// are in this process.
#include <gmock/gmock.h>

#include <future>

#include "tests/host/child.h"
#include "tests/host/rig.h"
#include "tests/lab/verbs_faults/faults.h"

namespace dts::test {
namespace {

using namespace std::chrono_literals;
namespace faults = verbs_faults;
using faults::Teardown;

class OverRoce : public Rig {
 protected:
  ~OverRoce() override {
    faults::refuse(Teardown::kNone);
    faults::hold_registrations(0);
  }

  void start() {
    connect(client, server.worker->listen(address_of("127.0.0.1:0")).value().address, server);
    ASSERT_EQ(client.info().path, "fast");
  }
  // The second write finds the region's key at hand.
  void write_twice(const Region& region) {
    for (int i = 0; i < 2; ++i) {
      ASSERT_EQ(run(client, Operation::write(source, region.share())).status, Errc::kOk);
      ASSERT_EQ(run(client, Operation::flush()).status, Errc::kOk);
    }
  }

  const Config config = config_of(R"(
    paths: [{name: fast, transport: roce, interface: eth0}, {name: spare, transport: tcp}]
    first_path_wait: 30s
    connect_timeout: 1min
    detect_floor: 10s
    hold_down: 1min
    hold_down_max: 1min)");
  Bytes& source = keep(pattern(8000, 1));
  Bytes& target = keep(Bytes(4 << 20));
  End& client = add_end(config);
  End& server = add_end(config);
};

class StubbornDevice : public OverRoce, public testing::WithParamInterface<Teardown> {};

TEST_P(StubbornDevice, NothingIsReplayedUntilItsQueuePairHasGone) {
  start();
  faults::refuse(GetParam());
  faults::break_cq_after(1);
  client.post(Operation::send("replayed"));
  until([] { return faults::refusals() >= 10; });
  EXPECT_EQ(client.count(Kind::kPathChanged) + server.count(Kind::kPathChanged), 0);
  faults::refuse(Teardown::kNone);
  EXPECT_EQ(run(server, Operation::receive(target)).size, 8);
  until([&] { return client.info().path == "spare"; });
}

INSTANTIATE_TEST_SUITE_P(, StubbornDevice,
                         testing::Values(Teardown::kStopQp, Teardown::kDestroyQp));

TEST_F(OverRoce, ARevokeThatTheDeviceRefusesSaysSoAndCanBeRepeated) {
  start();
  Region region = server.context.register_region(target).value();
  write_twice(region);
  const int held = faults::live().mrs;
  faults::refuse(Teardown::kDeregisterMr);
  EXPECT_THAT(region.revoke().message, testing::HasSubstr("ibv_dereg_mr"));
  faults::refuse(Teardown::kNone);
  EXPECT_EQ(region.revoke().code, Errc::kOk);
  EXPECT_EQ(faults::live().mrs, held - 1);
}

TEST_F(OverRoce, AnAsynchronousRevokeKeepsTryingUntilTheDeviceLetsGo) {
  start();
  auto bytes = std::make_shared<Bytes>(source.size());
  const std::weak_ptr<Bytes> watched = bytes;
  Region region = server.context.register_region(*bytes).value();
  write_twice(region);
  const int held = faults::live().mrs;
  faults::refuse(Teardown::kDeregisterMr);
  region.revoke_async(std::move(bytes));
  until([] { return faults::refusals() >= 12; });
  EXPECT_FALSE(watched.expired());
  faults::refuse(Teardown::kNone);
  until([&] { return watched.expired(); });
  EXPECT_EQ(faults::live().mrs, held - 1);
}

TEST_F(OverRoce, ASlowRegistrationHoldsUpNoConnection) {
  const Region region = server.context.register_region(target).value();
  faults::hold_registrations(target.size());
  start();
  write_twice(region);
  EXPECT_EQ(client.info().direct_bytes, 0);
  faults::hold_registrations(0);
  while (client.info().direct_bytes == 0 && !HasFailure()) write_twice(region);
}

TEST_F(OverRoce, AnAccessToARevokedRegionCostsNoSwitch) {
  start();
  Region region = server.context.register_region(target).value();
  const RemoteSlice slice = region.share();
  write_twice(region);
  region.revoke();
  expect_message_passes(server, client);
  EXPECT_EQ(run(client, Operation::write(source, slice)).status, Errc::kRevoked);
  expect_message_passes(client, server);
  EXPECT_EQ(client.info().switch_count + server.info().switch_count, 0);
}

// A region's first write has no key, so it comes in frames, which take several polls.
TEST_F(OverRoce, ARevokeInTheMiddleOfAFramedWriteNeedsNoPoll) {
  start();
  const Bytes& large = keep(Bytes(256 << 10, std::byte{1}));
  for (std::size_t round = 0; round < 20; ++round) {
    std::ranges::fill(target, std::byte{0});
    Region region = server.context.register_region(target).value();
    client.post(Operation::write(large, region.share()));
    while (target[round * 1000] == std::byte{0}) {
      client.poll({});
      server.poll({});
    }
    std::future<Error> revoked = std::async(std::launch::async, [&] { return region.revoke(); });
    EXPECT_EQ(revoked.wait_for(20s), std::future_status::ready);
    next(client, Kind::kDone);
    until([&] { return revoked.wait_for(0s) == std::future_status::ready; });
  }
}

TEST_F(OverRoce, AChildsDestructorsLeaveTheParentsQueuePairsAndRegionsAlone) {
  start();
  Region region = server.context.register_region(target).value();
  write_twice(region);
  Child child([&] {
    const bool refused = region.revoke().code == Errc::kUnsupported;
    client.worker.reset();
    server.worker.reset();
    std::exit(refused ? 0 : 1);
    return 0;
  });
  EXPECT_EQ(child.wait(), 0);
  source = pattern(source.size(), 2);
  write_twice(region);
  EXPECT_TRUE(std::equal(source.begin(), source.end(), target.begin()));
  EXPECT_EQ(client.info().switch_count, 0);
}

}  // namespace
}  // namespace dts::test
