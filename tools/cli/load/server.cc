#include "tools/cli/load/server.h"

#include <fmt/format.h>

#include <array>
#include <unordered_map>

#include "base/time.h"
#include "base/units.h"
#include "tools/cli/load/target.h"

namespace dts::load {
namespace {

using namespace std::chrono_literals;

constexpr Duration kTick = 100ms;  // How soon a sleeping server sees `stop` or a deadline.
constexpr Duration kHelloWait = 30s;
constexpr std::uint64_t kAnswerId = UINT64_MAX;

struct Client {
  enum class Phase { kAwaitingHello, kLoaded, kRefused, kAborted };

  Phase phase = Phase::kAwaitingHello;
  TimePoint deadline = kNever;  // When to drop a client that is connected but runs no load.
  std::array<std::byte, kControlBytesMax> hello_buffer{};  // The hello, and then the answer.
  std::optional<Arena> arena;
  Outbox outbox;
  std::optional<Target> target;
  bool touched = false;
};

// Owns the worker and every client's state, and admits clients within the memory and connection
// limits. It lives for one call of serve(), on the caller's thread.
class Server {
 public:
  Server(const Context& context, const ServerOptions& options, Worker worker)
      : context_(context), options_(options), worker_(std::move(worker)) {}

  void run(const std::atomic<bool>& stop) {
    for (TimePoint sweep_at; !stop.load(std::memory_order_relaxed);) {
      const std::span<const Event> events = worker_.poll(options_.busy_poll ? 0s : kTick);
      const TimePoint now = Clock::now();
      for (const Event& event : events) on_event(event, now);
      post_batches();
      if (now < sweep_at) continue;
      sweep_at = now + 1s;
      for (auto& [id, client] : clients_) {
        if (now >= client.deadline) abort(id, client, "it started no load in time");
      }
    }
  }

 private:
  void on_event(const Event& event, TimePoint now) {
    const ConnectionId id = event.connection;
    if (event.kind == Event::Kind::kClosed) return on_closed(event);
    Client& client = clients_[id];
    if (!std::exchange(client.touched, true)) touched_.push_back(id);
    if (event.kind == Event::Kind::kConnected) {
      client.deadline = now + kHelloWait;
      client.outbox.receives.push_back(Operation::receive(client.hello_buffer));
    }
    if (!is_completion(event) || event.id == kAnswerId) return;

    if (client.phase == Client::Phase::kAwaitingHello) {
      on_hello(id, client, event);
    } else if (client.phase == Client::Phase::kLoaded) {
      const Result<> handled = client.target->on_event(event);
      // Other errors come from the connection's end, whose cause kClosed gives.
      if (!handled) {
        abort(id, client, handled.code() == Errc::kProtocol ? handled.error().message : "");
      }
    }
  }

  void on_hello(ConnectionId id, Client& client, const Event& event) {
    if (event.status != Errc::kOk && event.status != Errc::kTooSmall) return abort(id, client, "");
    const std::size_t size = event.status == Errc::kOk ? event.size : 0;
    const Result<RemoteSlice> answer = admit(client, std::span(client.hello_buffer).first(size));
    const ConstBuffer reply(client.hello_buffer.data(),
                            encode_welcome(answer, client.hello_buffer));
    client.outbox.operations.push_back(Operation::send(reply).with_id(kAnswerId));
    if (answer) {
      client.phase = Client::Phase::kLoaded;
      client.deadline = kNever;
    } else {
      client.phase = Client::Phase::kRefused;
      client.outbox.operations.push_back(Operation::close().with_id(kAnswerId));
      report_trouble(id, "refused: " + answer.error().message);
    }
  }

  Result<RemoteSlice> admit(Client& client, ByteView hello) {
    const Result<Workload> workload = decode_hello(hello);
    if (!workload) return workload.error();
    if (loads_ >= options_.connections_max) {
      return Error{Errc::kExhausted,
                   fmt::format("it has reached its limit of {} connections", loads_)};
    }
    const std::size_t bytes = Target::arena_bytes(*workload);
    const std::size_t free_bytes = options_.memory_bytes_max - *mapped_bytes_;
    if (bytes > free_bytes) {
      return Error{Errc::kExhausted,
                   fmt::format("the load needs {} bytes of memory, and {} are free of its limit of "
                               "{}; lower the size or the depth, or raise that limit",
                               bytes, free_bytes, config::format_size(options_.memory_bytes_max))};
    }
    Result<Arena> arena = Arena::create(context_, bytes, mapped_bytes_);
    if (!arena) return arena.error();
    client.arena.emplace(std::move(*arena));
    client.target.emplace(*workload, *client.arena, client.outbox);
    ++loads_;
    return client.arena->share().cut(0, workload->slots_end());
  }

  void post_batches() {
    for (const ConnectionId id : touched_) {
      const auto found = clients_.find(id);
      if (found == clients_.end()) continue;
      Client& client = found->second;
      client.touched = false;
      if (client.phase == Client::Phase::kAborted) continue;
      if (client.target) client.target->release();
      client.outbox.post(worker_, id);
    }
    touched_.clear();
  }

  void abort(ConnectionId id, Client& client, const std::string& why) {
    if (!why.empty()) report_trouble(id, "dropped: " + why);
    client.phase = Client::Phase::kAborted;
    client.deadline = kNever;
    worker_.abort(id);
  }

  void on_closed(const Event& event) {
    const auto found = clients_.find(event.connection);
    if (found == clients_.end()) return;
    if (const std::optional<Target>& target = found->second.target) {
      const Result<ConnectionInfo> info = worker_.info(event.connection);
      if (info && event.status != Errc::kOk) report_trouble(event.connection, info->error.message);
      if (target->faults() != Faults{}) {
        report_trouble(event.connection, to_string(target->faults()));
      }
      --loads_;
    }
    clients_.erase(found);
  }

  void report_trouble(ConnectionId id, const std::string& what) const {
    if (!options_.on_trouble) return;
    const Result<ConnectionInfo> info = worker_.info(id);
    options_.on_trouble(fmt::format("client {}: {}", info ? info->peer.to_string() : "?", what));
  }

  const Context& context_;
  const ServerOptions& options_;
  std::unordered_map<ConnectionId, Client> clients_;  // The config's `connections_max` bounds it.
  std::vector<ConnectionId> touched_;
  std::size_t loads_ = 0;
  const Arena::Counter mapped_bytes_ = std::make_shared<std::atomic<std::size_t>>(0);
  Worker worker_;  // Dies before the clients, whose buffers it may hold.
};

}  // namespace

Result<> serve(const Context& context, const ServerOptions& options,
               const std::atomic<bool>& stop) {
  Result<Worker> worker = Worker::create(context);
  if (!worker) return worker.error();
  const Result<ListenerInfo> listener = worker->listen(options.address);
  if (!listener) return listener.error();
  if (options.on_listening) options.on_listening(listener->address);
  Server(context, options, std::move(*worker)).run(stop);
  return {};
}

}  // namespace dts::load
