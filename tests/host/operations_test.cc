// What each operation promises. It runs over TCP, or over the path whose keys DTS_TEST_PATH
// gives, such as "transport: roce, interface: eth0".
#include <poll.h>
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <thread>

#include "tests/host/rig.h"

namespace dts::test {
namespace {

using Op = Operation;
constexpr std::size_t kRegionBytes = 1 << 20;

const char* path_keys() { return std::getenv("DTS_TEST_PATH"); }

bool has_direct_path() {
  return path_keys() != nullptr && std::string_view(path_keys()) != "transport: tcp";
}

Config config() {
  Config made = config_of("paths: [{name: tcp, transport: tcp}]\nqueue_depth: 16");
  if (path_keys() != nullptr) {
    const std::string yaml = "paths: [{name: direct, " + std::string(path_keys()) + "}]";
    made.paths.insert(made.paths.begin(), config_of(yaml).paths.at(0));
    made.require = made.paths[0].transport;
    made.connect_timeout = std::chrono::seconds(30);
    made.detect_floor = std::chrono::seconds(5);  // Both ends may share one emulated core.
  }
  return made;
}

class Operations : public Rig {
 protected:
  void SetUp() override {
    address = server.worker->listen(address_of("127.0.0.1:0")).value().address;
    connect(client, address, server);
  }

  // The first access asks for the key, so that later ones are direct where they can be.
  void fetch_key(const RemoteSlice& slice) {
    ASSERT_EQ(run(client, Op::read(local.buffer(0, 1), slice)).status, Errc::kOk);
  }
  std::uint64_t word() const {
    std::uint64_t value = 0;
    std::memcpy(&value, target.data(), sizeof(value));
    return value;
  }
  bool back_on_first_path() {
    return client.info().state == ConnectionState::kRunning &&
           client.info().paths[0].state == PathState::kActive;
  }

  End& client = add_end(config());
  End& server = add_end(config());
  Address address;
  Bytes& source = keep(pattern(kRegionBytes, 1));
  Bytes& target = keep(Bytes(kRegionBytes));
  Region local = client.context.register_region(source).value();
  Region shared = server.context.register_region(target).value();
  RemoteSlice remote = RemoteSlice::decode(shared.share().encode()).value();
};

TEST_F(Operations, MessagesOfEverySizeArriveWholeFromPlainAndRegisteredMemory) {
  for (const std::size_t size : {0, 1, 4095, 8192, 8193, 300000, 1 << 20}) {
    for (const bool registered : {false, true}) {
      std::ranges::fill(target, std::byte{0});
      client.post(Op::send(registered ? local.buffer(0, size) : Buffer(source.data(), size)));
      const Event got = run(server, Op::receive(registered ? shared.buffer() : Buffer(target)));
      EXPECT_EQ(got.size, size);
      EXPECT_EQ(std::memcmp(target.data(), source.data(), size), 0) << size;
      EXPECT_EQ(next(client, Kind::kDone).status, Errc::kOk);
    }
  }
}

TEST_F(Operations, ASmallSendCompletesOnceCopiedAndALargeOneWaitsForItsReceive) {
  server.paused = true;
  Bytes small = pattern(64, 2);
  EXPECT_EQ(run(client, Op::send(small)).status, Errc::kOk);
  small.assign(64, std::byte{0});
  server.paused = false;
  client.post(Op::send(local.buffer()));
  expect_message_passes(server, client);
  EXPECT_EQ(client.count(Kind::kDone), 0);

  EXPECT_EQ(run(server, Op::receive(small)).size, 64);
  EXPECT_EQ(small, pattern(64, 2));
  EXPECT_EQ(run(server, Op::receive(target)).size, kRegionBytes);
  EXPECT_EQ(next(client, Kind::kDone).size, kRegionBytes);
}

TEST_F(Operations, AReceiveThatIsTooSmallLosesNothing) {
  client.post(Op::send(local.buffer(0, 100)));
  const Event refused = run(server, Op::receive(shared.buffer(0, 99)));
  EXPECT_EQ(refused.status, Errc::kTooSmall);
  EXPECT_EQ(refused.size, 100);
  EXPECT_EQ(run(server, Op::receive(shared.buffer(0, 100))).status, Errc::kOk);
  EXPECT_EQ(std::memcmp(target.data(), source.data(), 100), 0);
}

TEST_F(Operations, ABatchKeepsItsOrderAndANoticeFollowsItsBytes) {
  fetch_key(remote);
  Bytes& back = keep(Bytes(kRegionBytes));
  const std::array batch = {Op::send("first").with_id(1),
                            Op::write(local.buffer(), remote).with_notice(77).with_id(2),
                            Op::read(back, remote).with_id(3), Op::send("last").with_id(4)};
  ASSERT_EQ(client.worker->post(client.connection, batch).value(), 4);

  Bytes& text = keep(Bytes(16));
  EXPECT_EQ(run(server, Op::receive(text)).size, 5);
  const Event notice = run(server, Op::receive(text));
  EXPECT_EQ(notice.kind, Kind::kNotice);
  EXPECT_EQ(notice.value, 77);
  EXPECT_EQ(target, source);
  EXPECT_EQ(run(server, Op::receive(text)).size, 4);
  for (std::uint64_t id = 1; id <= 4; ++id) EXPECT_EQ(next(client, Kind::kDone).id, id);
  EXPECT_EQ(back, source);
  EXPECT_EQ(client.info().direct_bytes, has_direct_path() ? 2 * kRegionBytes : 0);
}

TEST_F(Operations, ScatterGatherListsActAsOneRange) {
  fetch_key(remote);
  const std::array from = {local.buffer(0, 10), local.buffer(0, 0), Buffer(&source[10], 70000),
                           local.buffer(70010, 30)};
  const Bytes expected(source.begin(), source.begin() + 70040);
  Bytes& back = keep(Bytes(70040));
  const std::array into = {Buffer(back.data(), 50000), Buffer(&back[50000], 20040)};

  EXPECT_EQ(run(client, Op::write(from, remote.cut(5))).size, 70040);
  EXPECT_EQ(run(client, Op::read(into, remote.cut(5))).size, 70040);
  EXPECT_EQ(back, expected);
  std::ranges::fill(back, std::byte{0});
  client.post(Op::send(from));
  EXPECT_EQ(run(server, Op::receive(into)).size, 70040);
  EXPECT_EQ(back, expected);
}

TEST_F(Operations, AtomicsAreAtomicAgainstTheTargetsCpu) {
  constexpr int kRounds = 200;
  std::atomic<bool> stop = false;
  std::uint64_t by_cpu = 0;
  std::thread cpu([&] {
    const std::atomic_ref counter(*reinterpret_cast<std::uint64_t*>(target.data()));
    for (; !stop; ++by_cpu, std::this_thread::yield()) counter.fetch_add(1);
  });
  for (int i = 0; i < kRounds; ++i) run(client, Op::fetch_add(remote, std::uint64_t{1} << 40));
  stop = true;
  cpu.join();
  const std::uint64_t total = by_cpu + (std::uint64_t{kRounds} << 40);
  EXPECT_EQ(run(client, Op::compare_swap(remote, 1, 2)).value, total);
  EXPECT_EQ(run(client, Op::compare_swap(remote, total, 9)).value, total);
  EXPECT_EQ(word(), 9);
}

TEST_F(Operations, ARefusedAccessFailsAloneAndDeliversNoNotice) {
  Bytes& guarded = keep(Bytes(4096));
  const Region read_only = server.context.register_region(guarded, {Rights::kRead}).value();
  fetch_key(remote);
  fetch_key(read_only.share());
  RemoteSlice too_long = remote;
  too_long.offset = 1;
  RemoteSlice wrong_token = remote;
  ++wrong_token.token;
  RemoteSlice more_rights = read_only.share();
  more_rights.rights = Rights::kAll;

  const Buffer eight = local.buffer(0, 8);
  const std::vector<std::pair<Op, Errc>> cases = {
      {Op::write(eight, remote.cut(0, 7)).with_notice(1), Errc::kOutOfBounds},
      {Op::write(local.buffer(), too_long).with_notice(1), Errc::kOutOfBounds},
      {Op::read(local.buffer(), too_long), Errc::kOutOfBounds},
      {Op::write(eight, wrong_token).with_notice(1), Errc::kRevoked},
      {Op::write(eight, read_only.share()), Errc::kAccessDenied},
      {Op::write(eight, more_rights).with_notice(1), Errc::kAccessDenied},
      {Op::fetch_add(more_rights, 1), Errc::kAccessDenied},
      {Op::fetch_add(remote.cut(4), 1), Errc::kInvalidArgument},
      {Op::send(ConstBuffer(nullptr, 1)), Errc::kInvalidArgument},
      {Op::send(ConstBuffer(source.data(), kOperationBytesMax + 1)), Errc::kInvalidArgument},
  };
  for (const auto& [operation, status] : cases) {
    client.post(operation);
    client.post(Op::send("never").with_link());
    EXPECT_EQ(next(client, Kind::kDone).status, status);
    EXPECT_EQ(next(client, Kind::kDone).status, Errc::kCancelled);
    expect_message_passes(client, server);
  }
  EXPECT_EQ(target, Bytes(kRegionBytes));
  EXPECT_EQ(guarded, Bytes(4096));
  EXPECT_EQ(client.info().switch_count, 0);
}

TEST_F(Operations, ARevokedRegionFailsOneOperationAndTheConnectionKeepsItsPath) {
  for (const bool writes : {true, false}) {
    Bytes& doomed = keep(Bytes(4096));
    Region region = server.context.register_region(doomed).value();
    const RemoteSlice slice = region.share();
    fetch_key(slice);
    fetch_key(remote);
    server.paused = true;
    region.revoke();
    const Region successor = server.context.register_region(doomed).value();
    server.paused = false;

    const Buffer some = local.buffer(8, 100);
    const std::array batch = {
        Op::write(some, remote),
        writes ? Op::write(some, slice).with_notice(1) : Op::read(some, slice),
        Op::send("never").with_link(), Op::write(some, remote.cut(100))};
    ASSERT_EQ(client.worker->post(client.connection, batch).value(), 4);
    for (const Errc status : {Errc::kOk, Errc::kRevoked, Errc::kCancelled, Errc::kOk}) {
      EXPECT_EQ(next(client, Kind::kDone).status, status);
    }
    EXPECT_EQ(doomed, Bytes(4096));
    EXPECT_EQ(std::memcmp(&target[100], &source[8], 100), 0);
    expect_message_passes(client, server);
    until([&] { return back_on_first_path(); });
  }
}

TEST_F(Operations, MemoryMayBeUnmappedAsSoonAsRevokeReturns) {
  void* pages =
      mmap(nullptr, kRegionBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  Region region = server.context.register_region({pages, kRegionBytes}).value();
  const RemoteSlice slice = region.share();
  std::atomic<int> done = 0;
  std::thread revoker([&] {
    done.wait(0);
    region.revoke();
    munmap(pages, kRegionBytes);
  });
  Errc status = Errc::kOk;
  for (int i = 0; status == Errc::kOk; ++i) {
    status =
        run(client, i % 2 == 0 ? Op::write(local.buffer(), slice) : Op::read(local.buffer(), slice))
            .status;
    done = 1;
    done.notify_one();
  }
  revoker.join();
  EXPECT_EQ(status, Errc::kRevoked);
  expect_message_passes(client, server);
}

TEST_F(Operations, AFullConnectionSaysSoAndLaterThatItIsWritable) {
  const std::vector<Op> batch(20, Op::write(local.buffer(0, 8), remote));
  EXPECT_EQ(client.worker->post(client.connection, batch).value(), 16);
  next(client, Kind::kWritable);
  EXPECT_EQ(client.worker->post(client.connection, batch[0]).value(), 1);
}

TEST_F(Operations, MessagesOutliveTheCloseOfTheirSender) {
  client.post(Op::send("one"));
  client.post(Op::send("three"));
  client.post(Op::close().with_id(9));
  EXPECT_EQ(client.worker->post(client.connection, Op::flush()).code(), Errc::kClosed);
  EXPECT_EQ(next(client, Kind::kClosed).status, Errc::kOk);
  EXPECT_EQ(client.events[Kind::kDone].back().id, 9);
  EXPECT_EQ(client.events[Kind::kDone].back().status, Errc::kOk);
  until([&] { return server.info().state == ConnectionState::kClosed; });

  EXPECT_EQ(run(server, Op::receive(target)).size, 3);
  EXPECT_EQ(run(server, Op::receive(target)).size, 5);
  EXPECT_EQ(next(server, Kind::kClosed).status, Errc::kOk);
}

TEST_F(Operations, AbortNeedsNoPeerAndEndsEveryOperationOnce) {
  server.paused = true;
  client.post(Op::receive(local.buffer()));
  client.post(Op::fetch_add(remote, 1));
  client.post(Op::read(local.buffer(0, 8), remote));
  client.worker->abort(client.connection);
  EXPECT_EQ(next(client, Kind::kClosed).status, Errc::kAborted);
  ASSERT_EQ(client.count(Kind::kDone), 2);
  EXPECT_EQ(next(client, Kind::kDone).status, Errc::kOutcomeUnknown);
  EXPECT_EQ(next(client, Kind::kMessage).status, Errc::kNotApplied);
  server.paused = false;
  EXPECT_EQ(next(server, Kind::kClosed).status, Errc::kPeerLost);
  EXPECT_EQ(source, pattern(kRegionBytes, 1));
  EXPECT_EQ(client.worker->post(client.connection, Op::flush()).code(), Errc::kClosed);
}

TEST_F(Operations, AWorkerCanSleepInTheCallersOwnPoll) {
  server.post(Op::receive(target));
  server.paused = true;
  const auto sleep_and_poll = [&](int timeout_ms) {
    pollfd readable{server.worker->fd(), POLLIN, 0};
    if (server.worker->prepare_to_sleep() && ::poll(&readable, 1, timeout_ms) == 0) return false;
    for (const Event& event : server.worker->poll()) server.events[event.kind].push_back(event);
    return true;
  };
  while (sleep_and_poll(0)) continue;
  client.post(Op::send("wake up"));
  while (server.count(Kind::kMessage) == 0) ASSERT_TRUE(sleep_and_poll(60000));
  EXPECT_EQ(next(server, Kind::kMessage).size, 7);
}

TEST_F(Operations, HostMemoryIsNotTakenForAGpusWithOrWithoutADriver) {
  const auto region = client.context.register_region(source, {.kind = MemoryKind::kCuda});
  ASSERT_TRUE(region.code() == Errc::kNoDevice || region.code() == Errc::kInvalidArgument);
  EXPECT_NE(region.error().message.find("CUDA"), std::string::npos);
  EXPECT_EQ(client.context.register_region({}).code(), Errc::kInvalidArgument);
  EXPECT_EQ(RemoteSlice::decode(source).code(), Errc::kInvalidArgument);
}

}  // namespace
}  // namespace dts::test
