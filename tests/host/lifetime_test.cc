// How connections begin through an outage, outlast a pause, and end with nothing lost or unsaid.
#include <gmock/gmock.h>
#include <sys/mman.h>

#include <future>

#include "tests/host/relayed.h"
#include "tests/host/warnings.h"

namespace dts::test {
namespace {

using namespace std::chrono_literals;
using Op = Operation;
using testing::HasSubstr;

using Connecting = Relayed;

TEST_F(Connecting, ASilentFirstAddressIsOvertakenByTheSecond) {
  start(kOnePath + "connect_timeout: 1h");
  relay->silence_after(0);
  const std::array addresses = {relay->address(), listener.address};
  client->connection = client->worker->connect(addresses).value();
  next(*client, Kind::kConnected);
  EXPECT_EQ(client->info().peer, listener.address);
}

TEST_F(Connecting, AKnownListenerIsReachedOverItsStandbyAndThePathReturns) {
  start(kTwoPaths + "connect_timeout: 1h\nfirst_path_wait: 200ms\nhold_down: 10ms");
  run(*client, Op::close());
  until([&] { return client->final_info && server->final_info; });
  relay->silence_after(0);
  End& other = add_end(client->context.config());
  other.connection = other.worker->connect(relay->address()).value();
  next(other, Kind::kConnected);
  EXPECT_EQ(next(*server, Kind::kConnected).id, listener.id);
  EXPECT_EQ(other.info().path, "spare");
  expect_message_passes(other, *server);
  relay->heal();
  until([&] { return other.info().path == "main"; });
}

TEST_F(Connecting, AnotherListenerAtALearnedAddressIsNotTakenForIt) {
  start(kTwoPaths + "connect_timeout: 1s");
  server->worker->stop_listening(listener.id);
  ASSERT_TRUE(server->worker->listen(address_of("127.0.0.1:0")));
  relay->silence_after(0);
  client->connection = client->worker->connect(relay->address()).value();
  until([&] { return client->final_info.has_value(); });
  EXPECT_EQ(client->info().error.code, Errc::kTimedOut);
  EXPECT_EQ(server->count(Kind::kConnected), 0);
}

TEST_F(Connecting, TheTimeInWhichThisEndDoesNotPollIsNotHeldAgainstThePeer) {
  start(kOnePath + "connect_timeout: 1s");
  client->connection = client->worker->connect(listener.address).value();
  client->paused = true;
  until([&] { return client->info().since_last_poll > 1100ms; });
  client->paused = false;
  until([&] { return client->count(Kind::kConnected) != 0 || client->final_info; });
  EXPECT_EQ(client->info().error.message, "");
}

TEST_F(Connecting, WorkersShareARangeOfPortsAndThenTakeFreeOnes) {
  // Two free ports in a row, on an address that nothing else here uses.
  const std::string yaml =
      "paths: [{name: main, transport: tcp},"
      " {name: spare, transport: tcp, address: 127.0.14.7, port: 7472-7473}]";
  const Warnings warnings;
  End& caller = add_end(config_of(yaml));
  for (int worker = 0; worker < 3; ++worker) {
    End& callee = add_end(config_of(yaml));
    const Address address = callee.worker->listen(address_of("127.0.0.1:0")).value().address;
    for (int connection = 0; connection < 2; ++connection) {
      connect(caller, address, callee);
      EXPECT_TRUE(caller.info().is_protected);
    }
    EXPECT_EQ(warnings.count("instead of at port 7472-7473"), worker < 2 ? 0 : 1);
  }
  for (const char* port : {"127.0.14.7:7472", "127.0.14.7:7473"}) {
    EXPECT_TRUE(connect_socket(address_of(port)));
  }
}

class PausedPeer : public Rig, public testing::WithParamInterface<std::string> {
 protected:
  void pause_server(const std::string& settings) {
    const Config config =
        config_of("paths: [{name: one, transport: " + GetParam() + "}]\n" + settings);
    client = &add_end(config);
    server = &add_end(config);
    connect(*client, server->worker->listen(address_of("127.0.0.1:0")).value().address, *server);
    region = server->context.register_region(target).value();
    server->paused = true;
    client->post(Op::write(source, region.share()));  // Enough to close a TCP window.
  }

  End* client = nullptr;
  End* server = nullptr;
  Bytes& source = keep(pattern(16 << 20, 1));
  Bytes& target = keep(Bytes(16 << 20));
  Region region;
};

TEST_P(PausedPeer, OutlastsTheSessionTimeoutWithNoWarning) {
  const Warnings warnings;
  pause_server("session_timeout: 1s");
  until([&] { return server->info().since_last_poll > 2500ms || client->final_info; });
  server->paused = false;
  EXPECT_EQ(next(*client, Kind::kDone).status, Errc::kOk);
  EXPECT_EQ(run(*client, Op::flush()).status, Errc::kOk);
  EXPECT_TRUE(target == source);
  EXPECT_EQ(warnings.count("suspended"), 0);
}

TEST_P(PausedPeer, EndsAtThePauseTimeout) {
  pause_server("session_timeout: 1h\npause_timeout: 300ms");
  EXPECT_EQ(next(*client, Kind::kClosed).status, Errc::kTimedOut);
}

INSTANTIATE_TEST_SUITE_P(Over, PausedPeer, testing::Values("tcp", "datagram"));

using Logging = Relayed;

TEST_F(Logging, APathThatDiesWhileThePeerIsPausedIsWarnedOf) {
  const Warnings warnings;
  start(kOnePath + "heartbeat: 100ms");
  server->paused = true;
  next(*client, Kind::kSuspended);
  until([&] { return client->info().condition == Condition::kPausedPeer; });
  relay->silence_after(0);
  until([&] { return warnings.count("suspended: unreachable") != 0; });
}

TEST_F(Logging, AConnectionThatNeverGetsAStandbySaysWhyOnce) {
  const Warnings warnings;
  start("paths: [{name: main, transport: tcp}, {name: spare, transport: tcp, interface: eht1}]");
  until([&] { return warnings.count("unprotected") == 2; });
  EXPECT_EQ(warnings.count("no interface is named eht1"), 2);
  expect_message_passes(*client, *server);
  EXPECT_EQ(warnings.all().size(), 2);
}

TEST_F(Logging, CleanClosesSayNothingHoweverLateEachEndRuns) {
  start(kTwoPaths + "heartbeat: 10ms");
  for (int i = 0; i < 20; ++i) connect(*client, listener.address, *server);
  const Warnings warnings;
  for (const ConnectionId id : client->connected)
    ASSERT_TRUE(client->worker->post(id, Op::close()));
  for (End* late : {server, client}) {
    late->paused = true;
    until([&] { return late->worker->info(*late->connected.begin())->since_last_poll > 700ms; });
    late->paused = false;
    late->poll({});
  }
  until([&] { return client->count(Kind::kClosed) + server->count(Kind::kClosed) == 42; });
  EXPECT_THAT(warnings.all(), testing::IsEmpty());
}

class Leaving : public Relayed {
 protected:
  // The server is polled meanwhile.
  void destroy_client() {
    client->paused = true;
    const auto gone =
        std::async(std::launch::async, [worker = std::move(*client->worker)]() mutable {
          const Worker destroyed = std::move(worker);
        });
    client->worker.reset();
    until([&] { return gone.wait_for(0s) == std::future_status::ready; });
  }
};

TEST_F(Leaving, FailsOverToDeliverAndTouchesNoPostedBuffer) {
  start(kTwoPaths);
  constexpr std::size_t kBytes = 1 << 20;
  void* const pages =
      mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  relay->silence_after(0);
  client->post(Op::send("reported"));
  client->post(Op::write({pages, kBytes}, shared.share()));
  client->post(Op::receive({pages, kBytes}));
  server->post(Op::send("unwanted"));
  mprotect(pages, kBytes, PROT_NONE);
  destroy_client();
  EXPECT_EQ(run(*server, Op::receive(target)).size, 8);
  EXPECT_EQ(next(*server, Kind::kClosed).status, Errc::kPeerLost);
  munmap(pages, kBytes);
}

TEST_F(Leaving, GivesUpAtTheSessionTimeoutAndCountsWhatIsUnconfirmed) {
  start(kOnePath + "session_timeout: 500ms");
  const Warnings warnings;
  relay->silence_after(0);
  for (int i = 0; i < 3; ++i) run(*client, Op::send("lost"));
  destroy_client();
  EXPECT_EQ(warnings.count("3 sent messages"), 1);
}

TEST_F(Leaving, DoesNotWaitForAPausedPeerWhoseHostHasEverything) {
  start(kTwoPaths + "session_timeout: 1h");
  connect(*client, listener.address, *server);
  for (int i = 0; i < 100; ++i) client->post(Op::send({source.data(), 500}));
  client->worker.reset();  // On the thread that would poll the server.
  for (int i = 0; i < 100; ++i) ASSERT_EQ(run(*server, Op::receive(target)).size, 500);
}

TEST_F(Leaving, DoesNotWaitForAConnectionThatWasAborted) {
  client = &add_end(config_of("paths: [{name: one, transport: datagram}]\nsession_timeout: 1h"));
  server = &add_end(client->context.config());
  connect(*client, server->worker->listen(address_of("127.0.0.1:0")).value().address, *server);
  shared = server->context.register_region(target).value();
  run(*client, Op::write(source, shared.share()));
  const Warnings warnings;
  client->post(Op::send("unwanted"));
  client->post(Op::write(source, shared.share()));
  client->worker->abort(client->connection);
  client->worker.reset();  // On the thread that would poll the server.
  EXPECT_THAT(warnings.all(), testing::IsEmpty());
}

TEST_F(Leaving, FinishesACloseThatWasPosted) {
  start(kTwoPaths);
  relay->silence_after(0);
  client->post(Op::close());
  destroy_client();
  EXPECT_EQ(next(*server, Kind::kClosed).status, Errc::kOk);
}

TEST(Regions, NeedTheRightsThatTheyGive) {
  const Context context = Context::create({}).value();
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  auto* const pages = static_cast<std::byte*>(
      mmap(nullptr, 5 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  mprotect(pages + page, page, PROT_READ);
  mprotect(pages + 2 * page, page, PROT_NONE);
  munmap(pages + 4 * page, page);
  const auto refusal = [&](std::size_t first, std::size_t bytes, Rights rights) {
    const auto region = context.register_region({pages + first * page, bytes}, {.rights = rights});
    return region ? "" : region.error().message;
  };
  EXPECT_EQ(refusal(0, page, Rights::kAll), "");
  EXPECT_EQ(refusal(0, 2 * page, Rights::kRead), "");
  for (const Rights rights : {Rights::kAll, Rights::kWrite, Rights::kAtomic}) {
    EXPECT_THAT(refusal(0, page + 1, rights), HasSubstr("read-only"));
  }
  EXPECT_THAT(refusal(1, 2 * page, Rights::kRead), HasSubstr("PROT_READ"));
  EXPECT_THAT(refusal(3, 2 * page, Rights::kRead), HasSubstr("not mapped"));
  munmap(pages, 4 * page);
}

}  // namespace
}  // namespace dts::test
