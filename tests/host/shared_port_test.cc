// Several real workers on one listening port. A client behind a relay can reach only that port.
#include <gmock/gmock.h>
#include <poll.h>
#include <sys/resource.h>

#include <atomic>
#include <filesystem>
#include <thread>

#include "dts/cm/connect_requests.h"
#include "tests/host/allocation_failure.h"
#include "tests/host/child.h"
#include "tests/host/relayed.h"

extern "C" const char* __tsan_default_options() {  // NOLINT: the sanitizer's own name.
  return "die_after_fork=0:report_thread_leaks=0";
}
// A child that calls exit() has let go of its parent's logger, which the parent still owns.
static const pid_t kTestProcess = ::getpid();
extern "C" int __lsan_is_turned_off() { return ::getpid() != kTestProcess; }  // NOLINT

namespace dts::test {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

constexpr ListenOptions kShared{.shared = true};

bool is_ready(int fd, short events) {
  pollfd ready{fd, events};
  return ::poll(&ready, 1, 0) == 1;
}

// Breaks this process's sockets to `dialled`. The clients redial at once, whereas they would take
// seconds to give up an only path that was silent.
void hang_up_on(const Address& dialled) {
  int count = 0;
  for (int fd = 0; fd < 1024; ++fd) {
    sockaddr name{};
    socklen_t size = sizeof name;
    if (::getpeername(fd, &name, &size) != 0 || size > sizeof name) continue;
    if (Address::from_sockaddr(&name) == dialled && ::shutdown(fd, SHUT_RDWR) == 0) ++count;
  }
  EXPECT_NE(count, 0);
}

// A socket that begins a handshake, and never goes on.
Fd send_hello(const Address& address) {
  const Bytes hello = runtime::Hello{.public_key = {std::byte{9}}}.encode();
  std::string bytes = std::string("dts1?") + static_cast<char>(hello.size());
  bytes.append(text_of(hello));
  Fd socket = connect_socket(address);
  EXPECT_EQ(::send(socket.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL), std::ssize(bytes));
  return socket;
}

class DescriptorLimit {
 public:
  explicit DescriptorLimit(rlim_t count) {
    ::getrlimit(RLIMIT_NOFILE, &before_);
    const rlimit limit{std::min(count, before_.rlim_max), before_.rlim_max};
    EXPECT_EQ(::setrlimit(RLIMIT_NOFILE, &limit), 0);
  }
  ~DescriptorLimit() { ::setrlimit(RLIMIT_NOFILE, &before_); }

 private:
  rlimit before_{};
};

struct Pipe {
  Pipe() {
    std::array<int, 2> ends{};
    EXPECT_EQ(::pipe(ends.data()), 0);
    reader.reset(ends[0]);
    writer.reset(ends[1]);
  }
  Fd reader, writer;
};

class SharedPort : public Rig {
 protected:
  // A client with one connection, and the relay that it has dialled.
  struct Peer {
    End& client;
    Relay& relay;
    End* server = nullptr;
  };

  SharedPort() {
    also_poll_ = [this] {
      for (Relay& relay : relays_) relay.poll();
    };
  }

  void start(const std::string& yaml, std::size_t count = 3) {
    config = config_of(yaml);
    while (servers.size() < count) add_server();
  }
  // Picks a port that no other program is given, even while nothing listens there.
  void reserve_port() {
    reserved_.reset(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
    const int on = 1;
    sockaddr name{};
    socklen_t size = sizeof name;
    ASSERT_EQ(::setsockopt(reserved_.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on), 0);
    ASSERT_EQ(::bind(reserved_.get(), address.data(), address.size()), 0);
    ASSERT_EQ(::getsockname(reserved_.get(), &name, &size), 0);
    address = Address::from_sockaddr(&name);
  }
  End& add_server() {
    End& server = add_end(config);
    const ListenerInfo listener = server.worker->listen(address, kShared).value();
    address = listener.address;
    listener_of[&server] = listener.id;
    return *servers.emplace_back(&server);
  }
  void stop_listening(End& server) { server.worker->stop_listening(listener_of[&server]); }
  // Every other server computes. With null, none does.
  void run_only(const End* server) {
    for (End* each : servers) each->paused = server != nullptr && each != server;
  }

  Relay& add_relay(const Address& target) { return relays_.emplace_back(target); }
  Peer connect_to(End& server) { return connect_to(server, add_relay(address)); }
  Peer connect_to(End& server, Relay& relay) {
    const Peer peer{add_end(config), relay, &server};
    run_only(&server);
    connect(peer.client, relay.address(), server);
    run_only(nullptr);
    return peer;
  }
  std::vector<Peer> connect_to_each() {
    std::vector<Peer> peers;
    for (End* server : servers) peers.push_back(connect_to(*server));
    return peers;
  }
  // Makes the connections all at once. Returns how many each server has accepted.
  std::vector<std::size_t> connect_many(std::size_t count) {
    End& client = add_end(config_of(kOnePath));
    for (std::size_t i = 0; i < count; ++i) client.worker->connect(address).value();
    std::vector<std::size_t> accepted(servers.size());
    std::size_t total = 0;
    until([&] {
      for (std::size_t i = 0; i < servers.size(); ++i) {
        const std::size_t more = std::exchange(servers[i]->events[Kind::kConnected], {}).size();
        accepted[i] += more;
        total += more;
      }
      return total == count || client.count(Kind::kClosed) != 0;
    });
    EXPECT_EQ(client.count(Kind::kClosed), 0);
    return accepted;
  }
  Error failure_to_connect() {
    End& client = add_end(config);
    client.connection = client.worker->connect(address).value();
    next(client, Kind::kClosed);
    return client.info().error;
  }

  void expect_redial(const Peer& peer) {
    hang_up_on(peer.relay.address());
    EXPECT_EQ(run(peer.client, Operation::flush()).status, Errc::kOk);
    expect_message_passes(peer.client, *peer.server);
  }

  Config config;
  Address address = address_of("127.0.0.1:0");
  std::vector<End*> servers;
  std::map<End*, std::uint64_t> listener_of;

 private:
  Fd reserved_;
  std::list<Relay> relays_;
};

TEST_F(SharedPort, NewConnectionsAreSpreadOverTheWorkers) {
  start(kOnePath);
  std::array<std::size_t, 3> accepted{};
  for (int round = 0; round < 60; ++round) {
    const auto more = connect_many(1);
    for (std::size_t i = 0; i < accepted.size(); ++i) accepted[i] += more[i];
  }
  // Each has 20, unless this process was held up for so long that a worker counted as busy.
  EXPECT_THAT(accepted, testing::Each(testing::Ge(10)));
}

TEST_F(SharedPort, OnlyListenersOfOneProcessThatAllAskForItShareAPort) {
  start(kOnePath, 2);
  Worker& other = *add_end(config).worker;
  EXPECT_THAT(other.listen(address).error().message, HasSubstr("already in use"));
  EXPECT_FALSE(servers[0]->worker->listen(address));
  const Address wildcard = address_of("0.0.0.0:0").with_port(address.port());
  EXPECT_THAT(other.listen(wildcard, kShared).error().message, HasSubstr("the same address"));
  EXPECT_NE(other.listen(address.with_port(0), kShared).value().address, address);

  const Address unshared = other.listen(address.with_port(0)).value().address;
  EXPECT_THAT(servers[0]->worker->listen(unshared, kShared).error().message,
              testing::AllOf(HasSubstr("already in use"), HasSubstr("set `shared`")));

  Child child([&] {
    const auto listener = End(config).worker->listen(address, kShared);
    return !listener && listener.error().message.find("one process") != std::string::npos ? 0 : 1;
  });
  EXPECT_EQ(child.wait(), 0);
}

TEST_F(SharedPort, EachListenerOfOneWorkerGetsItsTurn) {
  start(kOnePath, 1);
  End& server = *servers[0];
  std::set<std::uint64_t> unused = {listener_of[&server],
                                    server.worker->listen(address, kShared).value().id};
  End& client = add_end(config);
  for (int i = 0; i < 20 && !unused.empty(); ++i) {
    client.worker->connect(address).value();
    unused.erase(next(server, Kind::kConnected).id);
  }
  EXPECT_THAT(unused, testing::IsEmpty());
}

TEST_F(SharedPort, EachWorkersConnectionFailsOverAndBack) {
  start(kTwoPaths + "hold_down: 20ms");
  const std::vector<Peer> peers = connect_to_each();
  for (const Peer& peer : peers) peer.relay.silence_after(0);
  for (const Peer& peer : peers) {
    expect_message_passes(peer.client, *peer.server);
    EXPECT_EQ(peer.client.info().path, "spare");
  }
  for (const Peer& peer : peers) peer.relay.heal();
  for (const Peer& peer : peers) {
    until([&] { return peer.client.info().path == "main" && peer.server->info().path == "main"; });
    expect_message_passes(peer.client, *peer.server);
  }
}

TEST_F(SharedPort, EachWorkersConnectionRedialsWhileTheOthersCompute) {
  start(kOnePath);
  for (const Peer& peer : connect_to_each()) {
    run_only(peer.server);
    expect_redial(peer);
  }
}

TEST_F(SharedPort, ABusyOwnerLooksPausedAndHoldsUpNoConnect) {
  start(kOnePath);
  End& owner = *servers[0];
  End& client = add_end(config);
  run_only(&owner);
  connect(client, address, owner);
  run_only(nullptr);
  owner.paused = true;
  hang_up_on(address);
  client.post(Operation::flush());
  until([&] { return client.info().condition == Condition::kPausedPeer; });
  EXPECT_EQ(connect_many(6)[0], 0);
  EXPECT_EQ(client.count(Kind::kClosed), 0);
  owner.paused = false;
  EXPECT_EQ(next(client, Kind::kDone).status, Errc::kOk);
}

TEST_F(SharedPort, ThePortOutlivesItsListenersWhileAConnectionNeedsIt) {
  reserve_port();
  start(kOnePath);
  const Peer peer = connect_to(*servers[0]);
  stop_listening(*servers[0]);
  EXPECT_EQ(connect_many(4)[0], 0);
  expect_redial(peer);

  for (End* server : {servers[1], servers[2]}) server->worker.reset();
  EXPECT_THAT(failure_to_connect().message, HasSubstr("accepts no new connections"));
  expect_redial(peer);

  listener_of[peer.server] = peer.server->worker->listen(address, kShared).value().id;
  EXPECT_EQ(connect_many(1)[0], 1);
  stop_listening(*peer.server);
  for (const ConnectionId id : peer.server->connected) peer.server->worker->abort(id);
  until([&] { return !connect_socket(address); });
  EXPECT_TRUE(peer.server->worker->listen(address));
}

TEST_F(SharedPort, AConnectIsRefusedOnlyWhenEveryWorkerIsFull) {
  for (const char* limit : {"1", "2", "9"}) {
    config = config_of(kOnePath + "connections_max: " + limit);
    add_server();
  }
  EXPECT_THAT(connect_many(12), testing::ElementsAre(1, 2, 9));
  EXPECT_THAT(failure_to_connect().message, HasSubstr("limit of connections"));
}

TEST_F(SharedPort, AFullWorkerStillTakesItsRedials) {
  start(kOnePath + "connections_max: 1", 2);
  for (const Peer& peer : connect_to_each()) expect_redial(peer);
}

TEST_F(SharedPort, ADestroyedWorkerTakesOnlyItsOwnConnectionsWithIt) {
  start(kOnePath + "session_timeout: 1h");
  const std::vector<Peer> peers = connect_to_each();
  peers[0].relay.silence_after(0);  // So that no BYE arrives.
  peers[0].server->worker.reset();  // It is the one that opened the port.
  hang_up_on(peers[0].relay.address());
  peers[0].relay.heal();
  EXPECT_EQ(next(peers[0].client, Kind::kClosed).status, Errc::kPeerLost);
  expect_redial(peers[1]);
  expect_redial(connect_to(add_server()));
}

TEST_F(SharedPort, AnAlternateAddressLeadsToEveryWorker) {
  start(kTwoPaths + "first_path_wait: 10ms\nhold_down: 20ms");
  const Peer first = connect_to(*servers[0]);
  first.relay.silence_after(0);
  first.server->worker.reset();

  std::vector<Peer> peers;
  for (End* server : {servers[1], servers[2]}) {
    const Peer& peer = peers.emplace_back(Peer{add_end(config), first.relay, server});
    run_only(server);
    peer.client.worker->connect(first.relay.address()).value();
    next(peer.client, Kind::kConnected);
    next(*server, Kind::kConnected);
    EXPECT_EQ(peer.client.info().peer.host(), "127.0.0.2");
  }
  run_only(nullptr);
  first.relay.heal();
  for (const Peer& peer : peers) until([&] { return peer.client.info().path == "main"; });
}

TEST_F(SharedPort, ItCanBeThePortOfAPathOfAnotherListener) {
  address = address_of("127.0.0.2:0");
  start(kTwoPaths);
  const std::string spare =
      "{name: spare, transport: tcp, address: 127.0.0.2, port: " + std::to_string(address.port()) +
      "}";
  config = config_of("paths: [{name: main, transport: tcp}, " + spare + "]\nfirst_path_wait: 10ms");
  End& server = add_server();
  const ListenerInfo own = server.worker->listen(address_of("127.0.0.1:0")).value();
  const Peer peer = connect_to(server, add_relay(own.address));
  until([&] { return peer.client.info().paths[1].state != PathState::kDown; });

  peer.relay.silence_after(0);
  peer.client.worker->connect(peer.relay.address()).value();
  EXPECT_EQ(next(server, Kind::kConnected).id, own.id);
  next(peer.client, Kind::kConnected);
  EXPECT_EQ(peer.client.info().peer, address);
}

TEST_F(SharedPort, SilentStrangersLeaveDescriptorsForOthers) {
  start(kOnePath + "connect_timeout: 1h", 1);
  const Pipe pipe;
  const DescriptorLimit own_limit(1024);
  const Child strangers([&] {
    const DescriptorLimit their_limit(4096);
    std::vector<Fd> sockets;
    for (int i = 0; i < 700; ++i) {
      sockets.push_back(connect_socket(address));
      sockets.push_back(send_hello(address));
    }
    return ::write(pipe.writer.get(), "", 1) == 1 ? ::pause() : 1;
  });
  std::ptrdiff_t most = 0;
  also_poll_ = [&] {
    most = std::max(most, std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {}));
  };
  until([&] { return is_ready(pipe.reader.get(), POLLIN); });
  connect(add_end(config), address, *servers[0]);
  also_poll_ = nullptr;
  // An eighth with no request yet, an eighth that wait for a worker, and a quarter in handshakes.
  EXPECT_LT(most, 512 + 64);
}

TEST_F(SharedPort, AForkedChildKeepsNeitherThePortNorAWaitingDial) {
  reserve_port();
  start(kOnePath, 1);
  Worker& worker = *servers[0]->worker;
  until([&] { return worker.prepare_to_sleep() && !is_ready(worker.fd(), POLLIN); });
  const Fd dial = send_hello(address);
  servers[0]->paused = true;
  until([&] { return is_ready(worker.fd(), POLLIN); });

  const Child child([] { return ::pause(); });
  servers[0]->worker.reset();
  until([&] { return is_ready(dial.get(), POLLRDHUP) && !connect_socket(address); });
}

TEST_F(SharedPort, AProgramThatExitsDeliversItsSends) {
  config = config_of(kOnePath);
  const Pipe pipe;
  Child child([&]() -> int {
    End& server = add_server();
    add_server().paused = true;
    if (::write(pipe.writer.get(), &address, sizeof address) < 0) return 1;
    next(server, Kind::kConnected);
    run(server, Operation::send("last words"));
    std::exit(0);
  });
  ASSERT_EQ(::read(pipe.reader.get(), &address, sizeof address), sizeof address);
  End& client = add_end(config);
  client.connection = client.worker->connect(address).value();
  EXPECT_EQ(run(client, Operation::receive(keep(Bytes(16)))).size, 10);
  until([&] { return child.status().has_value(); });
  EXPECT_EQ(child.status(), 0);
}

TEST_F(SharedPort, AListenThatRunsOutOfMemoryChangesNothing) {
  reserve_port();
  config = config_of(kOnePath);
  for (const char* role : {"opens the port", "joins it"}) {
    End& server = *servers.emplace_back(&add_end(config));
    for (std::size_t spared = 0;; ++spared) {
      AllocationFailure failure(spared);
      const auto listener = failure.run([&] { return server.worker->listen(address, kShared); });
      if (listener) {
        address = listener->address;
        break;
      }
      ASSERT_EQ(listener.code(), Errc::kExhausted) << role << ": " << listener.error().message;
    }
    run_only(&server);
    EXPECT_EQ(connect_many(1).back(), 1);
  }
  for (End* server : servers) server->worker.reset();
  EXPECT_FALSE(connect_socket(address));
}

TEST_F(SharedPort, AWorkerThatRunsOutOfMemoryLosesAtMostOneHandshake) {
  start(kTwoPaths, 1);
  End& server = *servers[0];
  End& client = add_end(config);
  for (std::size_t spared = 0;; ++spared) {
    AllocationFailure failure(spared);
    const ConnectionId id = client.connection = client.worker->connect(address).value();
    client.final_info.reset();
    server.paused = true;
    until([&] {
      failure.run([&] { return server.worker->poll(); });
      return client.final_info || client.connected.contains(id);
    });
    if (!failure.has_begun()) break;
    EXPECT_NE(client.info().error.code, Errc::kTimedOut) << spared;
    client.worker->abort(id);
  }
  EXPECT_FALSE(client.final_info);
}

// Answers each message with its own number. It polls on a new thread every few calls.
class ThreadedServer {
 public:
  ThreadedServer(const Context& context, const Address& address, char number)
      : number_(number), thread_([=, this] { serve(context, address); }) {}
  ~ThreadedServer() {
    stop_ = true;
    thread_.join();
  }

 private:
  void serve(const Context& context, const Address& address) {
    Worker worker = Worker::create(context).value();
    worker.listen(address, kShared).value();
    while (!stop_) {
      std::thread([&] {
        for (int i = 0; i < 8; ++i) poll(worker);
      }).join();
    }
    for (const auto& [id, inbox] : inboxes_) worker.abort(id);
  }
  void poll(Worker& worker) {
    const auto polled = worker.poll(1ms);
    for (const Event& event : std::vector(polled.begin(), polled.end())) {
      const bool has_message = event.kind == Kind::kMessage && event.status == Errc::kOk;
      if (!has_message && event.kind != Kind::kConnected) continue;
      const ConnectionId id = event.connection;
      if (has_message) std::ignore = worker.post(id, Operation::send({&number_, 1}));
      std::ignore = worker.post(id, Operation::receive(inboxes_[id]));
    }
  }

  const char number_;
  std::map<ConnectionId, std::array<std::byte, 8>> inboxes_;
  std::atomic<bool> stop_ = false;
  std::thread thread_;
};

TEST_F(SharedPort, WorkersOnManyThreadsServeRedialsWhileOthersComeAndGo) {
  start(kOnePath, 1);
  servers[0]->paused = true;
  const Context shared_context = Context::create(config).value();
  std::list<ThreadedServer> threaded;
  for (const char number : {0, 1, 2, 3}) {
    threaded.emplace_back(number < 2 ? shared_context : Context::create(config).value(), address,
                          number);
  }
  // These never poll, so they take no connection.
  const std::jthread visitors([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      Worker worker = Worker::create(shared_context).value();
      worker.stop_listening(worker.listen(address, kShared).value().id);
      worker.listen(address, kShared).value();
    }
  });

  Bytes& answer = keep(Bytes(1));
  const auto ask_number = [&](End& client) {
    EXPECT_EQ(run(client, Operation::send("number?")).status, Errc::kOk);
    EXPECT_EQ(run(client, Operation::receive(answer)).status, Errc::kOk);
    return answer[0];
  };
  std::map<std::byte, Peer> peers;  // By their server's number.
  while (peers.size() < threaded.size() && !HasFailure()) {
    const Peer peer{add_end(config), add_relay(address)};
    peer.client.connection = peer.client.worker->connect(peer.relay.address()).value();
    peers.emplace(ask_number(peer.client), peer);
  }
  servers[0]->worker.reset();
  for (int round = 0; round < 3; ++round) {
    for (const auto& [number, peer] : peers) hang_up_on(peer.relay.address());
    for (const auto& [number, peer] : peers) EXPECT_EQ(ask_number(peer.client), number);
  }
}

TEST_F(SharedPort, ThreadsThatRaceToOpenAndCloseThePortAllSucceed) {
  reserve_port();
  config = config_of(kOnePath);
  std::list<std::jthread> threads;
  for (int i = 0; i < 3; ++i) {
    threads.emplace_back([this] {
      End end(config);
      for (int round = 0; round < 100; ++round) {
        const auto listener = end.worker->listen(address, kShared);
        ASSERT_TRUE(listener) << listener.error().message;
        end.worker->stop_listening(listener->id);
      }
    });
  }
}

}  // namespace
}  // namespace dts::test
