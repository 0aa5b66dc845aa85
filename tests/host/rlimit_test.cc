// What happens at the process's limits, and at dts's own within a cap on memory and processor time.
#include <fcntl.h>
#include <gmock/gmock.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <filesystem>
#include <fstream>

#include "dts/admin/control/wire.h"
#include "dts/admin/stats/directory.h"
#include "dts/cm/connect_requests.h"
#include "dts/engine.h"
#include "tests/host/child.h"
#include "tests/host/relay.h"
#include "tests/host/rig.h"

namespace dts::test {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

class Cap {
 public:
  Cap(__rlimit_resource resource, rlim_t value) : resource_(resource) {
    getrlimit(resource, &before_);
    const rlimit capped{std::min(value, before_.rlim_max), before_.rlim_max};
    EXPECT_EQ(setrlimit(resource, &capped), 0);
  }
  ~Cap() { setrlimit(resource_, &before_); }

 private:
  __rlimit_resource resource_;
  rlimit before_{};
};

Cap memory_may_grow_by(std::size_t bytes) {
  std::size_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  return {RLIMIT_AS, pages * getpagesize() + bytes};
}

// Holds every descriptor that the process may open.
struct AllDescriptors {
  AllDescriptors() {
    while (Fd taken{open("/dev/null", O_RDONLY | O_CLOEXEC)}) held.push_back(std::move(taken));
  }
  Cap cap{RLIMIT_NOFILE, 256};
  std::vector<Fd> held;
};

const std::string kTwoPaths = "paths: [{name: a, transport: tcp}, {name: b, transport: tcp}]\n";

class Limits : public Rig {
 protected:
  void start(const std::string& yaml) {
    client_ = &add_end(config_of(yaml));
    server_ = &add_end(config_of(yaml));
    address_ = server_->worker->listen(address_of("127.0.0.1:0")).value().address;
    connect(*client_, address_, *server_);
  }
  void expect_connection_goes_on() {
    expect_message_passes(*client_, *server_);
    expect_message_passes(*server_, *client_);
  }

  Cap processor_seconds_{RLIMIT_CPU, 60};
  End* client_ = nullptr;
  End* server_ = nullptr;
  Address address_;
};

template <typename T>
void expect_no_descriptor(const Result<T>& result) {
  ASSERT_EQ(result.code(), Errc::kExhausted);
  EXPECT_THAT(result.error().message, HasSubstr("Too many open files"));
}

TEST_F(Limits, WithNoDescriptorEachCallFailsAlone) {
  start(kTwoPaths);
  Config keyed;
  keyed.key_file = "/dev/null";
  AllDescriptors descriptors;
  expect_no_descriptor(client_->worker->connect(address_));
  expect_no_descriptor(server_->worker->listen(address_of("127.0.0.1:0")));
  expect_no_descriptor(Config::load("/dev/null"));
  expect_no_descriptor(Context::create(keyed));
  expect_no_descriptor(Engine::create(client_->context));
  // A worker that lacks only those for the operator's tools works without them.
  while (!Worker::create(client_->context)) {
    expect_no_descriptor(Worker::create(client_->context));
    descriptors.held.pop_back();
  }
  expect_connection_goes_on();
}

bool is_ready(const Fd& socket, short events) {
  pollfd ready{socket.get(), events};
  return ::poll(&ready, 1, 0) == 1;
}

bool would_sleep(Worker& worker) {
  pollfd ready{worker.fd(), POLLIN};
  return worker.prepare_to_sleep() && ::poll(&ready, 1, 0) == 0;
}

TEST_F(Limits, WithNoDescriptorAnOperatorsCallWaits) {
  start(kTwoPaths);
  std::vector<Fd> callers;
  for (const auto& entry : std::filesystem::directory_iterator(stats::run_directory().value())) {
    const std::string name = entry.path().filename();
    if (!entry.is_socket() || !name.starts_with(std::to_string(getpid()) + '.')) continue;
    const sockaddr_un to = control::socket_address(entry.path()).value();
    const int fd = callers.emplace_back(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)).get();
    ASSERT_EQ(::connect(fd, reinterpret_cast<const sockaddr*>(&to), sizeof to), 0);
    ASSERT_EQ(send(fd, "\n", 1, 0), 1);
  }
  ASSERT_EQ(callers.size(), 2);
  {
    const AllDescriptors descriptors;
    expect_connection_goes_on();
    until([&] { return would_sleep(*server_->worker); });
    EXPECT_FALSE(is_ready(callers[0], POLLIN));
  }
  until([&] { return is_ready(callers[0], POLLIN) && is_ready(callers[1], POLLIN); });
}

TEST_F(Limits, WithNoDescriptorAListenerSleepsAndAcceptsLater) {
  start(kTwoPaths);
  End& late = add_end(config_of(kTwoPaths));
  ASSERT_TRUE(late.worker->connect(address_));
  {
    const AllDescriptors descriptors;
    expect_connection_goes_on();
    until([&] { return would_sleep(*server_->worker); });
    EXPECT_EQ(server_->count(Kind::kConnected), 0);
    const auto holds_the_port = [this] {
      for (int fd = 0; fd < sysconf(_SC_OPEN_MAX); ++fd) {
        sockaddr_storage name{};
        socklen_t size = sizeof name;
        auto* const generic = reinterpret_cast<sockaddr*>(&name);
        if (getsockname(fd, generic, &size) == 0 && Address::from_sockaddr(generic) == address_)
          return 1;
      }
      return 0;
    };
    EXPECT_EQ(Child(holds_the_port).wait(), 0);
  }
  next(late, Kind::kConnected);
}

TEST_F(Limits, WithNoDescriptorAStandbySaysWhyAndIsDialledLater) {
  client_ = &add_end(config_of(kTwoPaths));
  server_ = &add_end(config_of(kTwoPaths));
  address_ = server_->worker->listen(address_of("127.0.0.1:0")).value().address;
  client_->connection = client_->worker->connect(address_).value();
  {
    AllDescriptors descriptors;
    descriptors.held.pop_back();  // For the accepted socket.
    next(*client_, Kind::kConnected);
    next(*server_, Kind::kConnected);
    until([&] { return client_->info().paths[1].problem.code == Errc::kExhausted; });
    EXPECT_THAT(client_->info().paths[1].problem.message, HasSubstr("Too many open files"));
    expect_connection_goes_on();
  }
  until([&] { return client_->info().is_protected; });
}

TEST_F(Limits, WithNoMemoryAPostFailsAlone) {
  start("message_buffer: 64MiB");
  const Bytes message = pattern(100, 1);
  {
    const Cap cap = memory_may_grow_by(8 << 20);
    const auto refused = client_->worker->post(client_->connection, Operation::send(message));
    ASSERT_EQ(refused.code(), Errc::kExhausted);
    EXPECT_EQ(refused.error().message, "out of memory");
    EXPECT_EQ(run(*client_, Operation::flush()).status, Errc::kOk);
  }
  expect_connection_goes_on();
}

TEST_F(Limits, WithNoMemoryForAnArrivalOnlyItsConnectionEnds) {
  start("message_buffer: 64MiB");
  expect_connection_goes_on();
  const ConnectionId first = server_->connection;
  End& other = add_end(config_of(""));
  connect(other, address_, *server_);
  const Bytes message = pattern(100, 1);
  Bytes& got = keep(Bytes(100));

  const Cap cap = memory_may_grow_by(8 << 20);
  other.post(Operation::send(message));
  EXPECT_EQ(next(*server_, Kind::kClosed).status, Errc::kExhausted);
  EXPECT_EQ(server_->info().error.message, "out of memory");
  EXPECT_EQ(next(other, Kind::kClosed).status, Errc::kPeerLost);

  ASSERT_TRUE(server_->worker->post(first, Operation::receive(got)));
  client_->post(Operation::send(message));
  EXPECT_EQ(next(*server_, Kind::kMessage).status, Errc::kOk);
  EXPECT_EQ(got, message);
}

TEST_F(Limits, AConfigThatWouldExplodeIsRefused) {
  const auto repeat = [](std::string_view text, std::size_t count) {
    std::string all;
    while (count-- > 0) all += text;
    return all;
  };
  std::string laughs = "a: &a [x, x]\n";
  std::string merges = "a: &a {x: 1}\n";
  for (char name = 'b'; name <= 'z'; ++name) {
    const std::string start{name, ':', ' ', '&', name, ' '};
    const std::string aliases = repeat(std::string{'*', static_cast<char>(name - 1), ','}, 9);
    laughs.append(start).append("[").append(aliases).append("]\n");
    merges.append(start).append("{<<: [").append(aliases).append("]}\n");
  }
  const std::pair<std::string, std::string> cases[] = {
      {laughs, "more than 100000 values"},
      {merges, "more than 100000 values"},
      {"paths: [" + repeat("x,", 500'000) + "]", "more than 100000 values"},
      {"paths: " + repeat("[", 1'000'000), "deep"},
      {repeat("[", 1'000'000), "deep"},
      {repeat("{a: ", 250'000), "deep"},
      {repeat("- ", 500'000), "deep"},
      {"key_file: &k " + repeat("x", 500'000) + "\npaths: [" + repeat("*k,", 90'000) + "]",
       "paths"},
      {"preload: {subnets: [" + repeat("192.0.2.1,", 90'000) + "]}", "256"},
      {repeat("#", 2 << 20), "larger than 1MiB"},
  };
  const Cap cap = memory_may_grow_by(256 << 20);
  for (const auto& [text, cause] : cases) {
    const Result<Config> config = Config::parse(text);
    ASSERT_EQ(config.code(), Errc::kConfig) << text.substr(0, 40);
    EXPECT_THAT(config.error().message, HasSubstr(cause)) << text.substr(0, 40);
  }
  EXPECT_THAT(Config::load("/dev/zero").error().message, HasSubstr("larger than 1MiB"));
}

// A socket that has begun a handshake, and then sends `more`.
Fd send_hello(const Address& address, const std::string& more = {}) {
  const Bytes request = runtime::Hello{.public_key = {std::byte{9}}}.encode();
  std::string bytes = std::string("dts1?") + static_cast<char>(request.size());
  bytes.append(reinterpret_cast<const char*>(request.data()), request.size()).append(more);
  Fd socket = connect_socket(address);
  EXPECT_EQ(send(socket.get(), bytes.data(), bytes.size(), 0), std::ssize(bytes));
  return socket;
}

TEST_F(Limits, TheOldestHalfOpenHandshakesGiveWay) {
  constexpr std::size_t kKept = 4096 / 4 - 1;  // One place is kept for the next caller.
  constexpr std::size_t kExtra = 50;
  const Cap descriptors(RLIMIT_NOFILE, 4096);
  start("connect_timeout: 1h");
  const Cap cap = memory_may_grow_by(32 << 20);
  std::vector<Fd> peers;
  while (peers.size() < kKept + kExtra) {
    peers.push_back(send_hello(address_));
    until([&] { return is_ready(peers.back(), POLLIN); });
  }
  until([&] { return is_ready(peers[kExtra - 1], POLLRDHUP); });
  EXPECT_FALSE(is_ready(peers[kExtra], POLLRDHUP));
  expect_connection_goes_on();
  connect(add_end(config_of("")), address_, *server_);
}

TEST_F(Limits, SilentStrangersLeaveDescriptorsForOthers) {
  start("connect_timeout: 1h");
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe(ends.data()), 0);
  const Fd reader(ends[0]);
  const Fd writer(ends[1]);
  const Child strangers([&] {
    const Cap descriptors(RLIMIT_NOFILE, 4096);
    std::vector<Fd> sockets;
    for (int i = 0; i < 700; ++i) {
      sockets.push_back(connect_socket(address_));
      sockets.push_back(send_hello(address_));
    }
    return write(writer.get(), "", 1) == 1 ? pause() : 1;
  });
  const Cap descriptors(RLIMIT_NOFILE, 1024);
  std::ptrdiff_t most = 0;
  also_poll_ = [&] {
    most = std::max(most, std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {}));
  };
  until([&] { return is_ready(reader, POLLIN); });
  expect_connection_goes_on();
  connect(add_end(config_of("connect_timeout: 1h")), address_, *server_);
  also_poll_ = nullptr;
  EXPECT_LT(most, 640);  // For a moment, sockets that send a HELLO count as handshakes too.
}

TEST_F(Limits, AFrameThatClaimsTooMuchIsRefusedAtItsPrefix) {
  start("connect_timeout: 1h");
  const Cap cap = memory_may_grow_by(8 << 20);
  const Fd peer = send_hello(address_, std::string(8, '\xff'));
  until([&] { return is_ready(peer, POLLRDHUP); });
  expect_connection_goes_on();
}

TEST_F(Limits, ConnectionsStopAtTheirLimit) {
  constexpr std::size_t kLimit = 200;
  const Cap descriptors(RLIMIT_NOFILE, 4096);
  start("connect_timeout: 1min\nconnections_max: " + std::to_string(kLimit));
  const Cap cap = memory_may_grow_by(32 << 20);
  for (std::size_t count = 1; count < kLimit; ++count) connect(*client_, address_, *server_);
  const auto own = client_->worker->connect(address_);
  ASSERT_EQ(own.code(), Errc::kExhausted);
  EXPECT_THAT(own.error().message, HasSubstr("connections_max of 200"));
  End& other = add_end(config_of(""));
  ASSERT_TRUE(other.worker->connect(address_));
  EXPECT_EQ(next(other, Kind::kClosed).status, Errc::kRefused);
  expect_connection_goes_on();
}

}  // namespace
}  // namespace dts::test
