// The least that a program does to keep a dts connection busy; see load.h. DTS_CONFIG must give two
// paths. If dts leaves the first path or loses its standby during a request, the answer is "took
// 0".
#include <poll.h>
#include <unistd.h>

#include "dts/worker.h"
#include "tools/bench/pair/load.h"

namespace dts::bench {
namespace {

using namespace std::chrono_literals;
using Kind = Event::Kind;

constexpr auto kSettleMax = 60s;

Address address_of(const std::string& host, const std::string& port) {
  const bool is_v6 = host.find(':') != std::string::npos;
  return Address::parse((is_v6 ? '[' + host + ']' : host) + ':' + port).value();
}

struct End {
  std::size_t offer(std::span<const Operation> operations) {
    return worker.post(connection, operations).value();
  }
  void post(std::span<const Operation> operations) {
    if (offer(operations) != operations.size()) throw std::runtime_error("queue_depth is too low");
  }
  void post(const Operation& operation) { post({&operation, 1}); }

  std::span<const Event> poll(std::chrono::nanoseconds timeout = {}) {
    const auto events = worker.poll(timeout);
    for (const Event& event : events) {
      if (event.status != Errc::kOk) [[unlikely]] {
        throw std::runtime_error(std::string(to_string(event.status)) + ": " +
                                 worker.info(event.connection).value().error.message);
      }
    }
    return events;
  }

  Event await(Kind kind) {
    for (;;) {
      const auto events = poll(1s);
      const auto found = std::ranges::find(events, kind, &Event::kind);
      if (found != events.end()) return *found;
    }
  }

  Context context = Context::create().value();
  std::unique_ptr<Memory> memory = std::make_unique<Memory>();
  Region region = context.register_region(memory->bytes).value();
  Worker worker = Worker::create(context).value();
  ConnectionId connection{};
};

void serve(const char* host) {
  End end;
  say("listening " +
      std::to_string(end.worker.listen(address_of(host, "0")).value().address.port()));
  end.connection = end.await(Kind::kConnected).connection;
  const auto slice = end.region.share().encode();
  std::ranges::copy(slice, end.memory->bytes.begin());
  end.post(Operation::send(end.region.buffer(0, slice.size())));
  const Operation receive = Operation::receive(end.region.buffer());
  for (std::size_t i = 0; i < kDepthMax; ++i) end.post(receive);

  for (ServerMode mode = ServerMode::kSleep;;) {
    for (const Event& event : end.poll(mode == ServerMode::kSleep ? 1s : 0s)) {
      if (event.kind == Kind::kClosed) return;
      if (event.kind != Kind::kMessage) continue;
      if (event.size == 1) mode = static_cast<ServerMode>(end.memory->bytes[0]);
      if (event.size == 1 || mode == ServerMode::kEcho) {
        end.post(Operation::send(end.region.buffer(0, event.size)));
      }
      end.post(receive);
    }
  }
}

class Client {
 public:
  explicit Client(const Address& address) {
    end_.connection = end_.worker.connect(address).value();
    std::array<std::byte, RemoteSlice::kEncodedBytes> slice{};
    end_.post(Operation::receive(slice));
    end_.await(Kind::kMessage);
    remote_ = RemoteSlice::decode(slice).value();
  }

  // Waits until the first path carries the traffic, and the standby is ready.
  ConnectionInfo settle() {
    const auto deadline = std::chrono::steady_clock::now() + kSettleMax;
    while (!is_settled(info())) {
      if (std::chrono::steady_clock::now() > deadline) {
        std::string why = "not on the first path with a standby: " + info().reason;
        for (const PathInfo& path : info().paths) why += "; " + path.problem.message;
        throw std::runtime_error(why);
      }
      end_.poll(10ms);
    }
    return info();
  }

  double measure(const Request& request) {
    const ConnectionInfo before = settle();
    const Buffer buffer = end_.region.buffer(0, request.size);
    batch_.assign(request.depth, request.verb == Verb::kWrite  ? Operation::write(buffer, remote_)
                                 : request.verb == Verb::kRead ? Operation::read(buffer, remote_)
                                                               : Operation::send(buffer));
    receive_ = Operation::receive(buffer);
    ending_ = request.verb == Verb::kEcho ? Kind::kMessage : Kind::kDone;
    // An RDMA target's CPU has no part in a write or a read, so it sleeps, as perftest's does.
    const bool polls =
        request.verb == Verb::kSend || before.paths.front().transport == TransportKind::kTcp;
    set_server_mode(request.verb == Verb::kEcho ? ServerMode::kEcho
                    : polls                     ? ServerMode::kPoll
                                                : ServerMode::kSleep);

    const auto start = std::chrono::steady_clock::now();
    double each = nanoseconds_each(*this, request);
    set_server_mode(ServerMode::kSleep);
    if (request.verb == Verb::kSend) {  // A send completes once copied, so time it to its arrival.
      each = static_cast<double>((std::chrono::steady_clock::now() - start) / 1ns) /
             static_cast<double>(request.count);
    }
    return is_settled(info()) && info().switch_count == before.switch_count ? each : 0;
  }

  void post(std::size_t count) {
    refused_ += count;
    refused_ -= end_.offer({batch_.data(), refused_});
    if (ending_ == Kind::kMessage && count != 0)
      end_.post(receive_);  // Posted second, to overlap with the message's flight.
  }
  std::size_t reap() {
    if (refused_ != 0) refused_ -= end_.offer({batch_.data(), refused_});
    return std::ranges::count(end_.poll(), ending_, &Event::kind);
  }

  // Polls the worker while it waits, so that heartbeats keep the connection alive.
  void await_input() {
    std::array<pollfd, 2> sources{{{STDIN_FILENO, POLLIN}, {end_.worker.fd(), POLLIN}}};
    while (std::cin.rdbuf()->in_avail() <= 0 && sources[0].revents == 0) {
      ::poll(sources.data(), sources.size(), end_.worker.prepare_to_sleep() ? -1 : 0);
      end_.poll();
    }
  }

 private:
  static bool is_settled(const ConnectionInfo& info) {
    // is_protected would be false on hosts with one NIC, where the standby shares it.
    return info.paths.front().state == PathState::kActive &&
           info.paths.back().state == PathState::kStandby;
  }
  ConnectionInfo info() const { return end_.worker.info(end_.connection).value(); }

  void set_server_mode(ServerMode mode) {
    std::array word{static_cast<std::byte>(mode)};
    std::array<std::byte, 1> reply{};
    const std::array steps{Operation::receive(reply), Operation::send(word),
                           Operation::flush().with_id(1)};
    std::span<const Operation> rest = steps;
    for (int awaited = 2; awaited > 0;) {
      if (!rest.empty()) rest = rest.subspan(end_.offer(rest));
      for (const Event& event : end_.poll()) {
        if (event.kind == Kind::kMessage || event.id == 1) --awaited;
      }
    }
  }

  End end_;
  RemoteSlice remote_;
  std::vector<Operation> batch_;
  std::size_t refused_ = 0;  // To post again: copied sends can fill the queue at any depth.
  Operation receive_;
  Kind ending_ = Kind::kDone;
};

void connect(const char* host, const char* port) {
  std::ios::sync_with_stdio(false);  // For in_avail().
  Client client(address_of(host, port));
  say("ready " + client.settle().paths.front().details);
  for (std::string line; client.await_input(), std::getline(std::cin, line);) {
    say("took " + std::to_string(client.measure(parse_request(line))));
  }
}

}  // namespace
}  // namespace dts::bench

int main(int argc, char** argv) {
  return dts::bench::run(argc, argv, dts::bench::serve, dts::bench::connect);
}
