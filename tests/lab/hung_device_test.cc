// A device's firmware hangs, or is slow. Both ends are in this thread, and DTS_TEST_PATH gives the
// path on that device.
#include <gmock/gmock.h>

#include <cstdlib>
#include <set>

#include "tests/host/rig.h"
#include "tests/lab/verbs_faults/faults.h"

namespace dts::test {
namespace {

namespace faults = verbs_faults;

class HungDevice : public Rig {
 protected:
  HungDevice() { faults::forbid_control_verbs(true); }
  ~HungDevice() override {
    EXPECT_THAT(faults::forbidden_verbs(), testing::IsEmpty());
    faults::forbid_control_verbs(false);
    faults::hang_control_verb(0);
    faults::hold_ids(false);
  }

  static Config config() {
    const char* keys = std::getenv("DTS_TEST_PATH");
    return config_of(std::string("paths: [{name: fast, ") +
                     (keys != nullptr ? keys : "transport: roce, interface: eth0") + R"(},
  {name: spare, transport: tcp}]
first_path_wait: 30s
connect_timeout: 1min
detect_floor: 10s)");
  }

  // Its messages cross on TCP, between the same two workers as the others'.
  void connect_bystander() {
    connect(client, address, server);
    client.worker->pin(client.connection, "spare").value();
    until([&] { return client.info().path == "spare" && server.info().path == "spare"; });
    bystander = {client.connection, server.connection};
  }
  void expect_bystander_works() {
    Bytes& got = keep(Bytes(4));
    server.worker->post(bystander.second, Operation::receive(got)).value();
    client.worker->post(bystander.first, Operation::send("ping")).value();
    EXPECT_EQ(next(server, Kind::kMessage).status, Errc::kOk);
    EXPECT_EQ(next(client, Kind::kDone).status, Errc::kOk);
  }

  End& client = add_end(config());
  End& server = add_end(config());
  Address address = server.worker->listen(address_of("127.0.0.1:0")).value().address;
  std::pair<ConnectionId, ConnectionId> bystander;
};

// Each round makes a connection, uses it and aborts it, with the next control verb hanging.
TEST_F(HungDevice, NoControlVerbHoldsUpAnotherConnection) {
  connect_bystander();
  std::set<std::string> hung;
  std::size_t round = 0;
  const auto both_have_had = [&](Kind kind) {
    return client.count(kind) == round && server.count(kind) == round;
  };
  const auto pass = [&](const std::function<bool()>& done) {
    until([&] { return done() || !faults::hung_verb().empty(); });
    if (faults::hung_verb().empty()) return false;
    hung.insert(faults::hung_verb());
    expect_bystander_works();
    faults::hang_control_verb(0);
    until(done);
    return true;
  };
  const auto hang_each_in_turn = [&] {
    long nth = 0;
    for (bool has_hung = true; std::exchange(has_hung, false) && !HasFailure();) {
      const int pairs = faults::live().qps;
      ++round;
      faults::hang_control_verb(++nth);
      client.connection = client.worker->connect(address).value();
      has_hung |= pass([&] { return both_have_had(Kind::kConnected); });
      client.worker->abort(client.connection);
      has_hung |= pass([&] { return both_have_had(Kind::kClosed) && faults::live().qps == pairs; });
    }
  };
  hang_each_in_turn();
  // A datagram link makes no object of its own.
  if (config().paths[0].transport == TransportKind::kDatagram) return;
  const auto has_the_main_verbs = testing::IsSupersetOf(
      {"ibv_query_port", "ibv_create_qp", "ibv_modify_qp", "rdma_accept", "ibv_destroy_qp"});
  // The two ends' verbs interleave differently in each round, so one sweep can miss a verb.
  for (int sweeps = 1; sweeps < 10 && !testing::Value(hung, has_the_main_verbs); ++sweeps) {
    hang_each_in_turn();
  }
  EXPECT_THAT(hung, has_the_main_verbs);
}

// The port is open for as long as a connection has the path.
TEST_F(HungDevice, AnIwarpPortClosesAndOpensMeanwhile) {
  const auto until_hung = [&] { until([] { return !faults::hung_verb().empty(); }); };
  connect(client, address, server);
  faults::hang_verb("rdma_destroy_id");
  client.worker->abort(client.connection);
  until([&] { return client.count(Kind::kClosed) == 1 && server.count(Kind::kClosed) == 1; });
  until_hung();

  faults::hang_verb("rdma_listen");
  connect(client, address, server);
  until_hung();
  EXPECT_EQ(client.info().path, "spare");
  expect_message_passes(client, server);
  faults::hang_verb("");
  until([&] { return client.info().path == "fast"; });
}

TEST_F(HungDevice, ALinkGoesOnWithTheBuffersThatItHas) {
  connect(client, address, server);
  faults::hang_device("rxe0");
  const Bytes& large = keep(pattern(1 << 20, 1));
  Bytes& got = keep(Bytes(large.size()));
  server.post(Operation::receive(got));
  EXPECT_EQ(run(client, Operation::send(large)).status, Errc::kOk);
  next(server, Kind::kMessage);
  EXPECT_EQ(got, large);
  EXPECT_EQ(client.info().path, "fast");
}

TEST_F(HungDevice, FencesDoNotWaitForAPortThatCannotSend) {
  connect(client, address, server);
  const int pairs = faults::live().qps;
  std::vector<ConnectionId> doomed;
  while (doomed.size() < 12) {  // More than a device has threads.
    connect(client, address, server);
    doomed.push_back(client.connection);
  }
  faults::hold_ids(true);
  for (std::size_t ended = 0; ended < doomed.size(); ++ended) {
    client.worker->abort(doomed[ended]);
    until(
        [&] { return server.count(Kind::kClosed) > ended && client.count(Kind::kClosed) > ended; });
  }
  until([&] { return faults::live().qps == pairs; });
}

TEST_F(HungDevice, RegionsComeAndGoMeanwhile) {
  connect(client, address, server);
  auto old_bytes = std::make_shared<Bytes>(4096);
  const std::weak_ptr<Bytes> watched = old_bytes;
  Region old = server.context.register_region(*old_bytes).value();
  const Bytes& sent = keep(pattern(old_bytes->size(), 1));
  ASSERT_EQ(run(client, Operation::write(sent, old.share())).status, Errc::kOk);

  faults::hang_device("rxe0");
  Bytes& fresh_bytes = keep(Bytes(sent.size()));
  Region fresh = server.context.register_region(fresh_bytes).value();
  EXPECT_EQ(run(client, Operation::write(sent, fresh.share())).status, Errc::kOk);
  EXPECT_EQ(fresh_bytes, sent);
  old.revoke_async(std::move(old_bytes));
  // A datagram path gives no device the memory.
  EXPECT_EQ(watched.expired(), config().paths[0].transport == TransportKind::kDatagram);
  expect_message_passes(client, server);

  faults::hang_device("");
  until([&] { return watched.expired(); });
  fresh.revoke_async(nullptr);
}

TEST_F(HungDevice, ItKeepsNoRevokedRegionPinnedOnAnother) {
  Config both = config();
  both.paths.push_back({.name = "second", .transport = TransportKind::kRoce, .interface = "eth1"});
  End& near = add_end(both);
  End& far = add_end(both);
  connect(near, far.worker->listen(address_of("127.0.0.1:0")).value().address, far);
  until([&] { return far.info().paths.back().state == PathState::kStandby; });
  const int before = faults::live().mrs;
  std::vector<Region> regions(12);  // More than a device has threads.
  for (Region& region : regions) region = far.context.register_region(keep(Bytes(4096))).value();
  until([&] { return faults::live().mrs >= before + 24; });

  const int held = faults::live().mrs;
  faults::hang_device("rxe0");
  for (Region& region : regions) region.revoke_async(nullptr);
  until([&] { return faults::live().mrs <= held - 12; });
}

// Otherwise a later client's handshake would have to wait for it, while others are being served.
TEST_F(HungDevice, AServerOpensItForItsFirstClientEvenIfThatHasOnlyTcp) {
  End& plain = add_end(config_of("paths: [{name: spare, transport: tcp}]"));
  connect(plain, address, server);
  until([] { return faults::live().contexts != 0; });
}

TEST_F(HungDevice, ADeviceThatHangsAsItIsOpenedIsUsedOnceItAnswers) {
  faults::hang_device("rxe0");
  connect(client, address, server);
  EXPECT_EQ(client.info().path, "spare");
  EXPECT_THAT(client.info().reason, testing::HasSubstr("device rxe0 is not answering"));
  expect_message_passes(client, server);
  faults::hang_device("");
  until([&] { return client.info().path == "fast"; });
}

}  // namespace
}  // namespace dts::test
