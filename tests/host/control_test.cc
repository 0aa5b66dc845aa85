// What drills and operators can do to real workers, through their control sockets.
#include <gmock/gmock.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/ringbuffer_sink.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstdlib>
#include <future>

#include "dts/admin/control/client.h"
#include "dts/admin/control/wire.h"
#include "dts/admin/stats/directory.h"
#include "dts/logging.h"
#include "tests/host/allocation_failure.h"
#include "tests/host/rig.h"

namespace dts::test {
namespace {

using namespace std::chrono_literals;
using control::Client;
using testing::Contains;
using testing::HasSubstr;
using transport::Fault;
using Op = Operation;

const std::string kPaths =
    "paths: [{name: fast, transport: tcp, address: 127.0.0.2},"
    " {name: spare, transport: tcp, address: 127.0.0.3}]\nhold_down: 10ms\nhold_down_max: 50ms\n";
const std::string kAllowed = kPaths + "drills: allow\n";

class Control : public Rig {
 protected:
  static void SetUpTestSuite() {
    std::string directory = "/tmp/dts-control-XXXXXX";
    ASSERT_NE(mkdtemp(directory.data()), nullptr);
    setenv("DTS_RUN_DIR", directory.c_str(), 1);
  }
  static void TearDownTestSuite() { rmdir(stats::run_directory()->c_str()); }

  void start(const std::string& yaml) {
    client = &add_end(config_of(yaml));
    server = &add_end(config_of(yaml));
    address = server->worker->listen(address_of("127.0.0.1:0")).value().address;
    connect(*client, address, *server);
    until_protected();
    shared = server->context.register_region(target).value();
    tool = open();
  }
  void until_protected() {
    until([&] { return client->info().is_protected && server->info().is_protected; });
  }
  static Client open() { return Client::open(getpid(), 60s).value(); }

  // The client blocks, and the workers belong to this thread.
  template <typename Call>
  auto ask(Call call) {
    auto answer = std::async(std::launch::async, call);
    until([&] { return answer.wait_for(0s) == std::future_status::ready; });
    return answer.get();
  }
  Result<> enlist(Client& by, const End& end) {
    const std::string peer = end.info().peer.to_string();
    return ask([&]() -> Result<> {
      const control::Listing listing = by.list().value();
      for (const auto& view : listing.connections) {
        if (view.peer == peer) return by.enlist("test", {&view.subject, 1});
      }
      return Error{Errc::kClosed, "not listed"};
    });
  }
  // On a starved machine a standby can be overdue for a moment.
  void inject(std::string_view path, const Fault& fault) {
    until([&] { return ask([&] { return tool->inject(path, fault); }).code() != Errc::kNoPath; });
  }
  control::Sample sample() {
    return ask([&] { return tool->sample(); }).value();
  }
  // Keeps the lease, and adds up what was sampled meanwhile.
  void drill_until(const std::function<bool()>& condition) {
    until([&] {
      const bool met = condition();
      const control::Sample part = sample();
      seen.hits += part.hits;
      seen.operations += part.operations;
      seen.stall_max = std::max(seen.stall_max, part.stall_max);
      for (const auto& each : part.switches) seen.switches.push_back(each);
      for (const Duration each : part.latencies) seen.latencies.push_back(each);
      return met;
    });
  }
  // One of each kind, through whatever fault is in place.
  void expect_operations_pass() {
    const Bytes& source = keep(pattern(target.size(), ++round));
    Bytes& back = keep(Bytes(target.size()));
    client->post(Op::write(source, shared.share()).with_notice(round));
    client->post(Op::read(back, shared.share()));
    client->post(Op::send(source));
    Bytes& large = keep(Bytes(target.size()));
    server->post(Op::receive(large));
    server->post(Op::receive(large));
    drill_until(
        [&] { return client->count(Kind::kDone) == 3 && server->count(Kind::kMessage) == 2; });
    for (int i = 0; i < 3; ++i) EXPECT_EQ(next(*client, Kind::kDone).status, Errc::kOk);
    EXPECT_EQ(next(*server, Kind::kMessage).value, round);
    EXPECT_EQ(next(*server, Kind::kMessage).size, source.size());
    EXPECT_TRUE(target == source && back == source && large == source);
  }
  bool both_on(std::string_view path) {
    return client->info().path == path && server->info().path == path;
  }

  End* client = nullptr;
  End* server = nullptr;
  Address address;
  Bytes& target = keep(Bytes(300'000));
  Region shared;
  std::optional<Client> tool;
  control::Sample seen;
  unsigned round = 0;
};

class Starved : public Control {
 protected:
  Starved() { set_logger(std::make_shared<spdlog::logger>("silent")); }
  ~Starved() override { set_logger(nullptr); }

  // Repeats `story` and `check`. In each story, the next allocation of the client's polls fails.
  void sweep(const std::function<void()>& story, const std::function<void()>& check) {
    for (std::size_t spared = 0; !HasFailure(); ++spared) {
      SCOPED_TRACE(spared);
      AllocationFailure failure(spared);
      client->paused = true;
      also_poll_ = [&] { failure.run([&] { return client->worker->poll(); }); };
      story();
      also_poll_ = nullptr;
      client->paused = false;
      check();
      if (!failure.has_begun()) break;
    }
  }
  // This opens a new client, since a worker that is out of memory hangs up on its callers.
  std::optional<control::DrillTarget> listed(ConnectionId id) {
    const Address peer = client->worker->info(id).value().peer;
    for (const auto& view : ask([&] { return open().list().value().connections; })) {
      if (ConnectionId{view.subject.id} == id && view.peer == peer.to_string()) return view.subject;
    }
    return std::nullopt;
  }
};

TEST_F(Starved, ADrillLeavesNothingBehind) {
  start(kAllowed + "detect_floor: 10s");
  const control::DrillTarget subject = listed(client->connection).value();
  sweep(
      [&] {
        (void)ask([&] {
          if (Client drill_client = open();
              drill_client.enlist("a drill with a long name", {&subject, 1})) {
            (void)drill_client.inject("spare", {.kind = Fault::Kind::kDelay, .delay = 1ms});
          }
          // Once this is answered, the workers have seen the drill's client go.
          return open().heal();
        });
      },
      [&] {
        until([&] {
          return ask([&] { return open().enlist("next", {&subject, 1}); }).code() == Errc::kOk;
        });
        until_protected();
        expect_message_passes(*client, *server);
      });
}

TEST_F(Starved, ANewConnectionIsListedAllTheSame) {
  start(kPaths);
  client = &add_end(config_of("paths: [{name: fast, transport: tcp}]\nheartbeat: 50ms"));
  ConnectionId id{};
  const auto is = [&](ConnectionState state) {
    const auto info = client->worker->info(id);
    return (info ? info->state : ConnectionState::kClosed) == state;
  };
  sweep(
      [&] {
        id = client->worker->connect(address).value();
        until([&] { return !is(ConnectionState::kConnecting); });
      },
      [&] {
        until([&] { return is(ConnectionState::kClosed) || listed(id); });
        client->worker->abort(id);
      });
}

class Cut : public Control,
            public testing::WithParamInterface<std::tuple<Fault::Kind, bool, const char*>> {};

TEST_P(Cut, MovesTheTrafficUntilItIsHealed) {
  const auto [kind, at_leader, transport] = GetParam();
  start(std::string(kAllowed).replace(kAllowed.find("tcp"), 3, transport));
  ASSERT_TRUE(enlist(*tool, at_leader ? *client : *server));
  inject("fast", {.kind = kind, .down = 1min, .up = 1s});
  expect_operations_pass();
  drill_until([&] { return both_on("spare") && !seen.switches.empty(); });
  EXPECT_EQ(seen.switches[0].to, "spare");
  EXPECT_THAT(seen.switches[0].reason, HasSubstr("dead path"));
  EXPECT_FALSE(client->info().is_protected);

  ASSERT_TRUE(ask([&] { return tool->heal(); }));
  drill_until([&] { return both_on("fast"); });
  expect_operations_pass();
}

INSTANTIATE_TEST_SUITE_P(
    Faults, Cut,
    testing::Combine(testing::Values(Fault::Kind::kBlackhole, Fault::Kind::kError,
                                     Fault::Kind::kDropAcks, Fault::Kind::kFlap),
                     testing::Bool(), testing::Values("tcp", "datagram")));

TEST_F(Control, ABlackholeUnderLoadIsAHitAndAStall) {
  start(kAllowed);
  ASSERT_TRUE(enlist(*tool, *client));
  inject("fast", {Fault::Kind::kBlackhole});
  expect_operations_pass();
  EXPECT_GT(seen.hits, 0);
  EXPECT_GE(seen.stall_max, Config().detect_floor / 2);
  EXPECT_EQ(seen.operations, 3);
}

TEST_F(Control, AFaultOnAnIdleConnectionOrAStandbyHitsNothing) {
  start(kAllowed);
  ASSERT_TRUE(enlist(*tool, *client));
  inject("spare", {Fault::Kind::kError});
  expect_operations_pass();
  EXPECT_EQ(seen.hits, 0);

  ASSERT_TRUE(ask([&] { return tool->heal(); }));
  until_protected();
  const TimePoint idle_at = Clock::now() + 200ms;  // The peer's last word was that it is busy.
  drill_until([&] { return Clock::now() >= idle_at; });
  seen = {};
  inject("fast", {Fault::Kind::kBlackhole});
  drill_until([&] { return both_on("spare"); });
  EXPECT_EQ(seen.hits, 0);
  EXPECT_EQ(seen.stall_max, 0s);
}

TEST_F(Control, ADelayAndAThrottleSlowThePathDown) {
  start(kAllowed + "detect_floor: 10s\n");
  ASSERT_TRUE(client->worker->pin(client->connection, "fast"));
  ASSERT_TRUE(enlist(*tool, *client));
  inject("fast", {.kind = Fault::Kind::kDelay, .delay = 30ms});
  expect_operations_pass();
  EXPECT_GE(seen.latencies.at(0), 30ms);

  inject("fast", {.kind = Fault::Kind::kThrottle, .bytes_per_s = 3 * target.size() * 4});
  const TimePoint began = Clock::now();
  expect_operations_pass();
  EXPECT_GE(Clock::now() - began, 200ms);
  EXPECT_EQ(client->info().switch_count, 0);
}

TEST_F(Control, ABlackholeShorterThanTheTimeoutLosesNothing) {
  start(kAllowed + "detect_floor: 10s\nheartbeat: 1min\n");
  ASSERT_TRUE(enlist(*tool, *server));
  inject("fast", {.kind = Fault::Kind::kFlap, .down = 50ms, .up = 1min});
  expect_operations_pass();
  EXPECT_EQ(client->info().switch_count, 0);
}

TEST_F(Control, DrillsAreOffUnlessTheConfigAllowsThem) {
  start(kPaths);
  EXPECT_FALSE(ask([&] { return tool->list(); })->drills_allowed);
  const auto refused = enlist(*tool, *client);
  EXPECT_EQ(refused.code(), Errc::kNoPermission);
  EXPECT_THAT(refused.error().message, HasSubstr("drills: allow"));
  EXPECT_FALSE(ask([&] { return tool->inject("fast", {Fault::Kind::kError}); }));
  expect_message_passes(*client, *server);
  EXPECT_EQ(client->info().switch_count, 0);
}

TEST_F(Control, OneDrillHoldsAProcessUntilItGoes) {
  start(kAllowed);
  ASSERT_TRUE(enlist(*tool, *client));
  Client second = open();
  EXPECT_EQ(enlist(second, *server).code(), Errc::kRefused);
  EXPECT_EQ(ask([&] { return second.inject("fast", {}); }).code(), Errc::kAborted);
  tool.reset();
  until([&] { return static_cast<bool>(enlist(second, *server)); });
}

TEST_F(Control, TheLastHealthyPathIsRefused) {
  start(kAllowed);
  ASSERT_TRUE(enlist(*tool, *client));
  EXPECT_EQ(ask([&] { return tool->inject("absent", {}); }).code(), Errc::kInvalidArgument);
  EXPECT_EQ(ask([&] { return tool->inject("fast", {Fault::Kind::kDelay}); }).code(),
            Errc::kInvalidArgument);
  inject("spare", {.kind = Fault::Kind::kDelay, .delay = 1ms});
  const auto refused = ask([&] { return tool->inject("fast", {}); });
  EXPECT_EQ(refused.code(), Errc::kNoPath);
  EXPECT_THAT(refused.error().message, HasSubstr("last healthy path"));
}

class SpareFails : public Control, public testing::WithParamInterface<bool> {};

TEST_P(SpareFails, AndTheFaultHealsItself) {
  start(kAllowed);
  ASSERT_TRUE(enlist(*tool, *client));
  inject("fast", {Fault::Kind::kError});
  drill_until([&] { return both_on("spare"); });
  const bool silently = GetParam();
  const int hops_min = 255;
  for (int fd = 0; fd < 256; ++fd) {
    sockaddr_storage storage{};
    socklen_t size = sizeof(storage);
    auto* const name = reinterpret_cast<sockaddr*>(&storage);
    const std::string host =
        getsockname(fd, name, &size) == 0 ? Address::from_sockaddr(name).host() : "";
    if (host == "127.0.0.3" && !silently) shutdown(fd, SHUT_RDWR);
    // Also the handshake's address, or the peers would send ASK there and find the spare dead.
    if ((host == "127.0.0.3" || host == "127.0.0.1") && silently) {
      setsockopt(fd, IPPROTO_IP, IP_MINTTL, &hops_min, sizeof(hops_min));
    }
  }
  client->post(Op::flush());
  until([&] { return !sample().rescue.empty(); });
  until([&] { return both_on("fast"); });
}

INSTANTIATE_TEST_SUITE_P(SilentlyOrNot, SpareFails, testing::Bool());

TEST_F(Control, AFaultEndsWithItsDrillOrItsLease) {
  start(kAllowed);
  for (const bool hangs_up : {true, false}) {
    tool = open();
    until([&] { return static_cast<bool>(enlist(*tool, *client)); });
    inject("fast", {Fault::Kind::kError});
    until([&] { return both_on("spare"); });
    if (hangs_up) tool.reset();
    until([&] { return both_on("fast"); });
  }
  EXPECT_EQ(ask([&] { return tool->sample(); }).code(), Errc::kAborted);
}

TEST_F(Control, AConnectionThatEndsIsReported) {
  start(kAllowed);
  ASSERT_TRUE(enlist(*tool, *client));
  inject("spare", {Fault::Kind::kBlackhole});
  server->worker->abort(server->connection);
  next(*client, Kind::kClosed);
  EXPECT_THAT(sample().ends.at(0).error, HasSubstr("aborted"));
}

TEST_F(Control, AnOperatorsPinOverrulesTheApplicationsAndCoversNewConnections) {
  start(kPaths);
  ASSERT_TRUE(client->worker->pin(client->connection, "fast"));
  EXPECT_THAT(ask([&] { return tool->pin("spar", kForever); }).error().message, HasSubstr("spare"));
  EXPECT_EQ(ask([&] { return tool->pin("spare", kForever); }).value(), 2);
  until([&] { return both_on("spare"); });
  EXPECT_EQ(client->info().reason, "pinned by an operator");

  End& later = add_end(config_of(kPaths));
  End& later_server = add_end(config_of(kPaths));
  connect(later, later_server.worker->listen(address_of("127.0.0.1:0"))->address, later_server);
  until([&] { return later.info().path == "spare"; });

  tool = open();
  EXPECT_EQ(ask([&] { return tool->pin("spare", 1ms); }).value(), 4);
  until([&] { return client->info().path == "fast" && later.info().path == "fast"; });
}

TEST_F(Control, ARequestThatTimedOutDoesNotTakeEffectLater) {
  start(kPaths);
  ASSERT_TRUE(ask([&] { return tool->pin("spare", kForever); }));
  until([&] { return both_on("spare"); });
  EXPECT_EQ(Client::open(getpid(), 1ms)->pin("auto", kForever).code(), Errc::kTimedOut);
  for (int i = 0; i < 100; ++i) ASSERT_TRUE(ask([&] { return tool->list(); }));
  EXPECT_TRUE(both_on("spare"));
  ASSERT_TRUE(ask([&] { return tool->pin("auto", kForever); }));
  until([&] { return both_on("fast"); });
}

TEST(ControlWire, BadLinesAreErrorsAndUnknownFieldsAreNot) {
  for (const char* line : {"", "[]", "{", R"({"request":"explode"})", R"({"hold_ns":"long"})",
                           R"({"subjects":[{"worker":-1}]})"}) {
    EXPECT_EQ(control::decode_request(line).code(), Errc::kProtocol) << line;
  }
  EXPECT_EQ(control::decode_request(R"({"request":"pin","path":"a","novelty":1})")->path, "a");
  const std::string odd = "a\n\xff\"";
  EXPECT_EQ(control::decode_request(control::encode(control::Request{.drill = odd}))->drill, odd);
}

TEST_F(Control, TheApplicationsLoggerGetsEachChangeWithItsCause) {
  const auto lines = std::make_shared<spdlog::sinks::ringbuffer_sink_mt>(100);
  set_logger(std::make_shared<spdlog::logger>("mine", lines));
  start(kAllowed);
  ASSERT_TRUE(enlist(*tool, *client));
  inject("fast", {Fault::Kind::kError});
  drill_until([&] { return both_on("spare"); });
  drill_until(
      [&] { return testing::Value(lines->last_formatted(), Contains(HasSubstr("unprotected"))); });
  tool.reset();
  until([&] { return both_on("fast"); });
  set_logger(nullptr);
  for (const char* line :
       {"connected on fast: first choice", "drill \"test\": error on fast",
        "switched from fast to spare: dead path: fast: a drill made it fail",
        "unprotected: no standby is ready (fast: ", "faults healed: the drill has gone",
        "fast is up", "switched from spare to fast: failback"}) {
    EXPECT_THAT(lines->last_formatted(), Contains(HasSubstr(line)));
  }
}

}  // namespace
}  // namespace dts::test
