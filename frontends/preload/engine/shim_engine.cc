// The engine's side of engine_api.h, and the library's entry point.
#include <sys/epoll.h>

#include <set>
#include <unordered_map>

#include "base/log.h"
#include "dts/admin/stats/socket_list.h"
#include "frontends/preload/engine/eligibility.h"
#include "frontends/preload/engine/exception_barrier.h"
#include "frontends/preload/engine/isolation.h"
#include "frontends/preload/engine/peer_discovery.h"
#include "frontends/preload/engine/stream_connection.h"
#include "frontends/preload/engine_api.h"

namespace dts::preload {
namespace {

using Kind = EngineEvent::Kind;

constexpr std::size_t kReasonsMax = 256;

Address address_of(const sockaddr_in6& raw) {
  return Address::from_sockaddr(reinterpret_cast<const sockaddr*>(&raw));
}

// Runs one dts worker for the whole process, and maps each upgrade to its dts connection. If the
// config cannot be loaded it runs without a worker: it declines every upgrade, and still lists the
// sockets for `dts stat`.
//
// The one instance is never destroyed. The threading rules are those of EngineApi.
class ShimEngine final : public EngineApi {
 public:
  ShimEngine() {
    if (auto loaded = load_context()) {
      context_ = std::move(*loaded);
    } else {
      problem_ = warn_once(loaded.error().message);
    }
  }

  Settings settings() const override {
    const Config config = context_ ? context_->config : Config{};
    return {config.preload.unread_max, config.session_timeout, config.preload.spin};
  }

  bool start(int wake_fd) override;
  std::span<const EngineEvent> wait(Duration timeout) override;
  void start_upgrade(UpgradeId upgrade, const Endpoints& endpoints) override;
  void watch(UpgradeId upgrade, int socket) override;
  void release(UpgradeId upgrade, bool flush) override;
  void show_sockets(std::span<const ListedSocket> sockets) override;

  void send(UpgradeId upgrade, const StreamMessage& message) override {
    if (StreamConnection* connection = connection_of(upgrade))
      connection->send(message.header.encode(), message.bytes);
  }
  void disconnect(UpgradeId upgrade) override {
    if (StreamConnection* connection = connection_of(upgrade)) connection->abort();
  }
  void unwatch(UpgradeId upgrade) override {
    if (const auto found = watches_.find(upgrade); found != watches_.end()) found->second.stop();
  }
  bool path_in_doubt(UpgradeId upgrade) override {
    StreamConnection* connection = connection_of(upgrade);
    return connection != nullptr && connection->in_doubt();
  }
  bool flushing() const override { return flushing_ != 0; }
  void remove_stats_file() override { stats::SocketList::retire(); }

 private:
  StreamConnection* connection_of(UpgradeId upgrade) const {
    const auto found = by_upgrade_.find(upgrade);
    return found != by_upgrade_.end() ? found->second : nullptr;
  }
  // Returns a copy of `reason` that is never freed.
  const char* intern(const std::string& reason);
  // As intern(), and logs the reason the first time.
  const char* warn_once(const std::string& reason);
  void push_event(const EngineEvent& event);
  Result<std::uint16_t> listener_at(const Address& local);
  void dial(UpgradeId upgrade, const Address& listener, ByteView claim);
  void on_event(const Event& event);
  void on_message(StreamConnection& connection, const Event& event);
  void on_closed(StreamConnection& connection);

  std::shared_ptr<runtime::ContextImpl> context_;
  const char* problem_ = nullptr;  // Why no socket can be borrowed.
  std::set<std::string> reasons_;

  std::optional<stats::SocketList> socket_list_;
  // Used only without a worker, which otherwise owns the reactor.
  std::unique_ptr<Reactor> own_reactor_;
  Reactor* reactor_ = nullptr;
  std::optional<runtime::WorkerImpl> worker_;
  std::optional<Watch> wake_watch_;
  std::optional<PeerDiscovery> discovery_;
  // The port of the dts listener on each local address.
  std::map<std::string, std::uint16_t> listeners_;

  std::unordered_map<ConnectionId, StreamConnection> connections_;
  std::unordered_map<UpgradeId, StreamConnection*> by_upgrade_;
  std::unordered_map<UpgradeId, Watch> watches_;
  std::size_t flushing_ = 0;

  std::vector<EngineEvent> pending_events_;
  std::vector<EngineEvent> returned_events_;
  // The receive slots and closed connections that returned_events_ may point into. The next wait()
  // recycles them.
  std::vector<Event> received_;
  std::vector<decltype(connections_)::node_type> closed_;
};

const char* ShimEngine::intern(const std::string& reason) {
  if (reasons_.size() >= kReasonsMax && !reasons_.contains(reason)) return "dts could not connect";
  return reasons_.insert(reason).first->c_str();
}

const char* ShimEngine::warn_once(const std::string& reason) {
  if (!reasons_.contains(reason) && reasons_.size() < kReasonsMax) {
    log::warning("staying on plain TCP: {}", log::printable(reason));
  }
  return intern(reason);
}

void ShimEngine::push_event(const EngineEvent& event) {
  pending_events_.push_back(event);
  if (worker_) worker_->interrupt();
}

bool ShimEngine::start(int wake_fd) {
  if (auto opened = stats::SocketList::open()) socket_list_ = std::move(*opened);
  auto reactor = Reactor::create();
  if (!reactor) return warn_once(reactor.error().message), false;
  reactor_ = reactor->get();
  // With EPOLLET an eventfd gives an event for every write, so it never has to be read.
  wake_watch_.emplace(*reactor_, [this](std::uint32_t) {
    if (worker_) worker_->interrupt();
  });
  if (auto started = wake_watch_->start(wake_fd, EPOLLIN | EPOLLET); !started) {
    return warn_once(started.error().message), false;
  }
  if (!context_) {
    own_reactor_ = std::move(*reactor);
    return true;
  }
  worker_.emplace(context_, std::move(*reactor));
  discovery_.emplace(
      *reactor_, *context_->key, context_->config.connect_timeout,
      PeerDiscovery::Callbacks{
          [this](UpgradeId upgrade, const Address& at, auto claim) { dial(upgrade, at, claim); },
          [this](UpgradeId upgrade, const char* why) {
            push_event({.kind = Kind::kFailed, .upgrade = upgrade, .reason = why});
          }});
  (void)check_paths(*context_, {});  // Loads the RDMA providers now, while no fork can begin.
  return true;
}

std::span<const EngineEvent> ShimEngine::wait(Duration timeout) {
  for (const Event& event : received_) {
    const auto connection = connections_.find(event.connection);
    if (connection != connections_.end()) connection->second.post_receive(event.id);
  }
  received_.clear();
  closed_.clear();
  if (!pending_events_.empty()) timeout = {};
  if (worker_) {
    for (const Event& event : worker_->poll(timeout)) on_event(event);
  } else {
    reactor_->update_now();
    reactor_->run_descriptors(after(reactor_->now(), timeout));
  }
  returned_events_.clear();
  returned_events_.swap(pending_events_);
  return returned_events_;
}

void ShimEngine::start_upgrade(UpgradeId upgrade, const Endpoints& endpoints) {
  const auto refuse = [&](Kind kind, const char* reason) {
    push_event({.kind = kind, .upgrade = upgrade, .reason = reason});
  };
  const Address local = address_of(endpoints.local);
  const Address peer = address_of(endpoints.peer);
  if (problem_ != nullptr) return refuse(Kind::kDeclined, problem_);
  if (!is_in_subnets(*context_, peer)) {
    return refuse(Kind::kDeclined, "the peer is outside preload.subnets");
  }
  if (const auto fit = check_paths(*context_, local); !fit) {
    return refuse(Kind::kFailed, warn_once(fit.error().message));
  }
  if (const char* obstacle = find_obstacle()) return refuse(Kind::kFailed, warn_once(obstacle));
  if (endpoints.connected_here) return discovery_->await_offer(upgrade, {local, peer});
  const auto port = listener_at(local);
  if (!port) return refuse(Kind::kFailed, warn_once(port.error().message));
  discovery_->offer(upgrade, {peer, local}, *port);
}

Result<std::uint16_t> ShimEngine::listener_at(const Address& local) {
  const std::string host = local.host();
  if (!listeners_.contains(host)) {
    const auto listener = worker_->listen(local.with_port(0));
    if (!listener) return listener.error();
    listeners_[host] = listener->address.port();
  }
  return listeners_[host];
}

void ShimEngine::dial(UpgradeId upgrade, const Address& listener, ByteView claim) {
  const auto id = worker_->open(true, [&](runtime::Connector& connector) {
    return connector.connect({&listener, 1});
  });
  if (!id)
    return push_event(
        {.kind = Kind::kFailed, .upgrade = upgrade, .reason = intern(id.error().message)});
  StreamConnection& connection = connections_.try_emplace(*id, *worker_, *id).first->second;
  connection.upgrade = upgrade;
  by_upgrade_[upgrade] = &connection;
  connection.send(claim);
}

void ShimEngine::on_event(const Event& event) {
  if (event.kind == Event::Kind::kDone) return;
  auto found = connections_.find(event.connection);
  if (found == connections_.end()) {
    if (event.kind == Event::Kind::kConnected) {
      connections_.try_emplace(event.connection, *worker_, event.connection);
    }
    return;
  }
  StreamConnection& connection = found->second;
  if (event.kind == Event::Kind::kMessage || event.kind == Event::Kind::kNotice) {
    on_message(connection, event);
  } else if (event.kind == Event::Kind::kWritable) {
    connection.on_writable();
  } else if (event.kind == Event::Kind::kConnected && connection.upgrade != 0) {
    connection.connected = true;
    connection.in_doubt();  // Notes which paths are up.
    pending_events_.push_back({Kind::kConnected, connection.upgrade});
  } else if (event.kind == Event::Kind::kClosed) {
    on_closed(connection);
    closed_.push_back(connections_.extract(found));
  }
}

void ShimEngine::on_message(StreamConnection& connection, const Event& event) {
  if (event.status == Errc::kTooSmall || event.kind == Event::Kind::kNotice)
    return connection.abort();
  if (event.status != Errc::kOk) return;
  received_.push_back(event);
  if (connection.connected) {
    if (connection.upgrade != 0)
      pending_events_.push_back({Kind::kMessage, connection.upgrade, connection.message(event)});
    return;
  }
  connection.connected = true;
  connection.upgrade = discovery_->take_claim(connection.message(event));
  if (connection.upgrade == 0) return connection.abort();
  by_upgrade_[connection.upgrade] = &connection;
  connection.in_doubt();
  pending_events_.push_back({Kind::kConnected, connection.upgrade});
}

void ShimEngine::on_closed(StreamConnection& connection) {
  if (connection.closing()) --flushing_;
  if (connection.upgrade == 0) return;
  by_upgrade_.erase(connection.upgrade);
  pending_events_.push_back(connection.connected
                                ? EngineEvent{Kind::kLost, connection.upgrade}
                                : EngineEvent{.kind = Kind::kFailed,
                                              .upgrade = connection.upgrade,
                                              .reason = intern(connection.error().message)});
}

void ShimEngine::watch(UpgradeId upgrade, int socket) {
  const auto report = [this, upgrade](std::uint32_t events) {
    push_event({.kind = Kind::kKernel, .upgrade = upgrade, .events = events});
  };
  Watch& watch = watches_.try_emplace(upgrade, *reactor_, report).first->second;
  if (!watch.start(socket, EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET))
    push_event({Kind::kLost, upgrade});
}

void ShimEngine::release(UpgradeId upgrade, bool flush) {
  if (discovery_) discovery_->cancel(upgrade);
  watches_.erase(upgrade);
  const auto node = by_upgrade_.extract(upgrade);
  if (!node) return;
  StreamConnection& connection = *node.mapped();
  connection.upgrade = 0;
  connection.connected = true;  // So that no message is taken for a claim.
  flushing_ += flush ? 1 : 0;
  flush ? connection.close() : connection.abort();
}

void ShimEngine::show_sockets(std::span<const ListedSocket> sockets) {
  std::vector<stats::Socket> rows;
  for (const ListedSocket& socket : sockets) {
    const StreamConnection* connection = connection_of(socket.upgrade);
    rows.push_back({socket.descriptor, address_of(socket.peer),
                    connection != nullptr ? static_cast<std::uint64_t>(connection->id()) : 0,
                    connection != nullptr ? ""
                    : problem_ != nullptr ? problem_
                                          : socket.reason});
  }
  if (socket_list_) socket_list_->show(std::move(rows));
  for (auto& [id, connection] : connections_) {
    connection.in_doubt();
    const bool unclaimed = !connection.connected && connection.upgrade == 0;
    if (unclaimed && Clock::now() - connection.made_at > context_->config.connect_timeout)
      connection.abort();
  }
}

}  // namespace

extern "C" OpenEngine dts_preload_open_engine;
EngineApi* dts_preload_open_engine(ShimApi& shim, int version) try {
  if (version != kEngineApiVersion) return nullptr;
  isolate(shim);
  return new ExceptionBarrier(*new ShimEngine, shim);
} catch (const std::exception&) {
  return nullptr;
}

}  // namespace dts::preload
