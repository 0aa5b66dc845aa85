// The engine's side of engine_api.h: one worker, and the way from a deal to its link.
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

using Kind = EngineApi::EngineEvent::Kind;

constexpr std::size_t kReasonsMax = 256;

Address address_of(const sockaddr_in6& raw) {
  return Address::from_sockaddr(reinterpret_cast<const sockaddr*>(&raw));
}

class Engine final : public EngineApi {
 public:
  Engine() {
    if (auto loaded = load_terms()) {
      shared_ = std::move(*loaded);
    } else {
      problem_ = announce(loaded.error().message);
    }
  }

  Settings settings() const override {
    const Config config = shared_ ? shared_->config : Config{};
    return {config.preload.unread_max, config.session_timeout, config.preload.spin};
  }

  bool start(int wake) override;
  std::span<const EngineEvent> wait(Duration timeout) override;
  void start_upgrade(UpgradeId upgrade, const Endpoints& endpoints) override;
  void watch(UpgradeId upgrade, int socket) override;
  void release(UpgradeId upgrade, bool flush) override;
  void show(std::span<const Listed> sockets) override;

  void send(UpgradeId upgrade, const Message& message) override {
    if (StreamConnection* link = link_of(upgrade))
      link->send(message.header.encode(), message.bytes);
  }
  void hang_up(UpgradeId upgrade) override {
    if (StreamConnection* link = link_of(upgrade)) link->abort();
  }
  void unwatch(UpgradeId upgrade) override {
    if (const auto found = watches_.find(upgrade); found != watches_.end()) found->second.stop();
  }
  bool link_in_doubt(UpgradeId upgrade) override {
    StreamConnection* link = link_of(upgrade);
    return link != nullptr && link->in_doubt();
  }
  bool flushing() const override { return flushing_ != 0; }
  void retire() override { stats::SocketList::retire(); }

 private:
  StreamConnection* link_of(UpgradeId upgrade) const {
    const auto found = by_deal_.find(upgrade);
    return found != by_deal_.end() ? found->second : nullptr;
  }
  const char* keep(const std::string& reason);
  const char* announce(const std::string& reason);
  void tell(const EngineEvent& news);
  Result<std::uint16_t> listener_at(const Address& local);
  void dial(UpgradeId upgrade, const Address& listener, ByteView claim);
  void on_event(const Event& event);
  void on_message(StreamConnection& link, const Event& event);
  void on_closed(StreamConnection& link);

  std::shared_ptr<runtime::ContextImpl> shared_;
  const char* problem_ = nullptr;  // Why no socket can be borrowed.
  std::set<std::string> reasons_;

  std::optional<stats::SocketList> stats_file_;
  std::unique_ptr<Reactor> lone_reactor_;  // Without a worker.
  Reactor* reactor_ = nullptr;
  std::optional<runtime::WorkerImpl> loop_;
  std::optional<Watch> knock_;
  std::optional<PeerDiscovery> discovery_;
  std::map<std::string, std::uint16_t> listeners_;  // By host.

  std::unordered_map<ConnectionId, StreamConnection> links_;
  std::unordered_map<UpgradeId, StreamConnection*> by_deal_;
  std::unordered_map<UpgradeId, Watch> watches_;
  std::size_t flushing_ = 0;

  std::vector<EngineEvent> news_;
  std::vector<EngineEvent> told_;
  // What the news that was told refers to.
  std::vector<Event> filled_;
  std::vector<decltype(links_)::node_type> closed_;
};

const char* Engine::keep(const std::string& reason) {
  if (reasons_.size() >= kReasonsMax && !reasons_.contains(reason)) return "dts could not connect";
  return reasons_.insert(reason).first->c_str();
}

const char* Engine::announce(const std::string& reason) {
  if (!reasons_.contains(reason) && reasons_.size() < kReasonsMax) {
    log::warning("staying on plain TCP: {}", log::printable(reason));
  }
  return keep(reason);
}

void Engine::tell(const EngineEvent& news) {
  news_.push_back(news);
  if (loop_) loop_->interrupt();
}

bool Engine::start(int wake) {
  if (auto opened = stats::SocketList::open()) stats_file_ = std::move(*opened);
  auto reactor = Reactor::create();
  if (!reactor) return announce(reactor.error().message), false;
  reactor_ = reactor->get();
  // An eventfd gives an edge for every write, so it need never be read.
  knock_.emplace(*reactor_, [this](std::uint32_t) {
    if (loop_) loop_->interrupt();
  });
  if (auto started = knock_->start(wake, EPOLLIN | EPOLLET); !started) {
    return announce(started.error().message), false;
  }
  if (!shared_) {
    lone_reactor_ = std::move(*reactor);
    return true;
  }
  loop_.emplace(shared_, std::move(*reactor));
  discovery_.emplace(
      *reactor_, *shared_->key, shared_->config.connect_timeout,
      PeerDiscovery::Callbacks{
          [this](UpgradeId upgrade, const Address& at, auto claim) { dial(upgrade, at, claim); },
          [this](UpgradeId upgrade, const char* why) {
            tell({.kind = Kind::kMissed, .upgrade = upgrade, .reason = why});
          }});
  (void)check_paths(*shared_, {});  // Loads the RDMA providers now, while no fork can begin.
  return true;
}

std::span<const EngineApi::EngineEvent> Engine::wait(Duration timeout) {
  for (const Event& event : filled_) {
    const auto link = links_.find(event.connection);
    if (link != links_.end()) link->second.give_back(event.id);
  }
  filled_.clear();
  closed_.clear();
  if (!news_.empty()) timeout = {};
  if (loop_) {
    for (const Event& event : loop_->poll(timeout)) on_event(event);
  } else {
    reactor_->update_now();
    reactor_->run_descriptors(after(reactor_->now(), timeout));
  }
  told_.clear();
  told_.swap(news_);
  return told_;
}

void Engine::start_upgrade(UpgradeId upgrade, const Endpoints& endpoints) {
  const auto refuse = [&](Kind kind, const char* reason) {
    tell({.kind = kind, .upgrade = upgrade, .reason = reason});
  };
  const Address local = address_of(endpoints.local);
  const Address peer = address_of(endpoints.peer);
  if (problem_ != nullptr) return refuse(Kind::kDeclined, problem_);
  if (!is_in_subnets(*shared_, peer)) {
    return refuse(Kind::kDeclined, "the peer is outside preload.subnets");
  }
  if (const auto fit = check_paths(*shared_, local); !fit) {
    return refuse(Kind::kMissed, announce(fit.error().message));
  }
  if (const char* obstacle = find_obstacle()) return refuse(Kind::kMissed, announce(obstacle));
  if (endpoints.connected_here) return discovery_->await_offer(upgrade, {local, peer});
  const auto port = listener_at(local);
  if (!port) return refuse(Kind::kMissed, announce(port.error().message));
  discovery_->offer(upgrade, {peer, local}, *port);
}

Result<std::uint16_t> Engine::listener_at(const Address& local) {
  const std::string host = local.host();
  if (!listeners_.contains(host)) {
    const auto listener = loop_->listen(local.with_port(0));
    if (!listener) return listener.error();
    listeners_[host] = listener->address.port();
  }
  return listeners_[host];
}

void Engine::dial(UpgradeId upgrade, const Address& listener, ByteView claim) {
  const auto id = loop_->open(true, [&](runtime::Connector& opening) {
    return opening.connect({&listener, 1});
  });
  if (!id)
    return tell({.kind = Kind::kMissed, .upgrade = upgrade, .reason = keep(id.error().message)});
  StreamConnection& link = links_.try_emplace(*id, *loop_, *id).first->second;
  link.upgrade = upgrade;
  by_deal_[upgrade] = &link;
  link.send(claim);
}

void Engine::on_event(const Event& event) {
  if (event.kind == Event::Kind::kDone) return;
  auto found = links_.find(event.connection);
  if (found == links_.end()) {
    if (event.kind == Event::Kind::kConnected) {
      links_.try_emplace(event.connection, *loop_, event.connection);
    }
    return;
  }
  StreamConnection& link = found->second;
  if (event.kind == Event::Kind::kMessage || event.kind == Event::Kind::kNotice) {
    on_message(link, event);
  } else if (event.kind == Event::Kind::kWritable) {
    link.on_writable();
  } else if (event.kind == Event::Kind::kConnected && link.upgrade != 0) {
    link.linked = true;
    link.in_doubt();  // Notes which paths are up.
    news_.push_back({Kind::kConnected, link.upgrade});
  } else if (event.kind == Event::Kind::kClosed) {
    on_closed(link);
    closed_.push_back(links_.extract(found));
  }
}

void Engine::on_message(StreamConnection& link, const Event& event) {
  if (event.status == Errc::kTooSmall || event.kind == Event::Kind::kNotice) return link.abort();
  if (event.status != Errc::kOk) return;
  filled_.push_back(event);
  if (link.linked) {
    if (link.upgrade != 0) news_.push_back({Kind::kMessage, link.upgrade, link.message(event)});
    return;
  }
  link.linked = true;
  link.upgrade = discovery_->take_claim(link.message(event));
  if (link.upgrade == 0) return link.abort();
  by_deal_[link.upgrade] = &link;
  link.in_doubt();
  news_.push_back({Kind::kConnected, link.upgrade});
}

void Engine::on_closed(StreamConnection& link) {
  if (link.closing()) --flushing_;
  if (link.upgrade == 0) return;
  by_deal_.erase(link.upgrade);
  news_.push_back(link.linked ? EngineEvent{Kind::kLost, link.upgrade}
                              : EngineEvent{.kind = Kind::kMissed,
                                            .upgrade = link.upgrade,
                                            .reason = keep(link.error().message)});
}

void Engine::watch(UpgradeId upgrade, int socket) {
  const auto report = [this, upgrade](std::uint32_t events) {
    tell({.kind = Kind::kKernel, .upgrade = upgrade, .events = events});
  };
  Watch& watch = watches_.try_emplace(upgrade, *reactor_, report).first->second;
  if (!watch.start(socket, EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET)) tell({Kind::kLost, upgrade});
}

void Engine::release(UpgradeId upgrade, bool flush) {
  if (discovery_) discovery_->cancel(upgrade);
  watches_.erase(upgrade);
  const auto node = by_deal_.extract(upgrade);
  if (!node) return;
  StreamConnection& link = *node.mapped();
  link.upgrade = 0;
  link.linked = true;  // So that no message is taken for a claim.
  flushing_ += flush ? 1 : 0;
  flush ? link.close() : link.abort();
}

void Engine::show(std::span<const Listed> sockets) {
  std::vector<stats::Socket> rows;
  for (const Listed& socket : sockets) {
    const StreamConnection* link = link_of(socket.upgrade);
    rows.push_back({socket.descriptor, address_of(socket.peer),
                    link != nullptr ? static_cast<std::uint64_t>(link->id()) : 0,
                    link != nullptr       ? ""
                    : problem_ != nullptr ? problem_
                                          : socket.reason});
  }
  if (stats_file_) stats_file_->show(std::move(rows));
  for (auto& [id, link] : links_) {
    link.in_doubt();
    const bool unclaimed = !link.linked && link.upgrade == 0;
    if (unclaimed && Clock::now() - link.made_at > shared_->config.connect_timeout) link.abort();
  }
}

}  // namespace

extern "C" OpenEngine dts_preload_open_carrier;
EngineApi* dts_preload_open_carrier(ShimApi& host, int version) try {
  if (version != kCarrierVersion) return nullptr;
  isolate(host);
  return new ExceptionBarrier(*new Engine, host);
} catch (const std::exception&) {
  return nullptr;
}

}  // namespace dts::preload
