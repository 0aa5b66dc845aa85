// The engine's side of carrier.h: one worker, and the way from a deal to its link.
#include "frontends/preload/carrier.h"

#include <sys/epoll.h>

#include <set>
#include <unordered_map>

#include "base/log.h"
#include "dts/admin/stats/socket_list.h"
#include "frontends/preload/engine/bulkhead.h"
#include "frontends/preload/engine/isolation.h"
#include "frontends/preload/engine/link.h"
#include "frontends/preload/engine/rendezvous.h"
#include "frontends/preload/engine/terms.h"

namespace dts::preload {
namespace {

using Kind = Carrier::News::Kind;

constexpr std::size_t kReasonsMax = 256;

Address address_of(const sockaddr_in6& raw) {
  return Address::from_sockaddr(reinterpret_cast<const sockaddr*>(&raw));
}

class Engine final : public Carrier {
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

  bool start(int knock) override;
  std::span<const News> wait(Duration timeout) override;
  void court(DealId deal, const Endpoints& endpoints) override;
  void watch(DealId deal, int socket) override;
  void release(DealId deal, bool flush) override;
  void show(std::span<const Listed> sockets) override;

  void send(DealId deal, const Message& message) override {
    if (Link* link = link_of(deal)) link->send(message.header.encode(), message.bytes);
  }
  void hang_up(DealId deal) override {
    if (Link* link = link_of(deal)) link->abort();
  }
  void unwatch(DealId deal) override {
    if (const auto found = watches_.find(deal); found != watches_.end()) found->second.stop();
  }
  bool link_in_doubt(DealId deal) override {
    Link* link = link_of(deal);
    return link != nullptr && link->in_doubt();
  }
  bool flushing() const override { return flushing_ != 0; }
  void retire() override { board::SocketList::retire(); }

 private:
  Link* link_of(DealId deal) const {
    const auto found = by_deal_.find(deal);
    return found != by_deal_.end() ? found->second : nullptr;
  }
  const char* keep(const std::string& reason);
  const char* announce(const std::string& reason);
  void tell(const News& news);
  Result<std::uint16_t> listener_at(const Address& local);
  void dial(DealId deal, const Address& listener, ByteView claim);
  void on_event(const Event& event);
  void on_message(Link& link, const Event& event);
  void on_closed(Link& link);

  std::shared_ptr<runtime::Shared> shared_;
  const char* problem_ = nullptr;  // Why no socket can be borrowed.
  std::set<std::string> reasons_;

  std::optional<board::SocketList> board_;
  std::unique_ptr<Reactor> lone_reactor_;  // Without a worker.
  Reactor* reactor_ = nullptr;
  std::optional<runtime::Loop> loop_;
  std::optional<Watch> knock_;
  std::optional<Rendezvous> rendezvous_;
  std::map<std::string, std::uint16_t> listeners_;  // By host.

  std::unordered_map<ConnectionId, Link> links_;
  std::unordered_map<DealId, Link*> by_deal_;
  std::unordered_map<DealId, Watch> watches_;
  std::size_t flushing_ = 0;

  std::vector<News> news_;
  std::vector<News> told_;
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

void Engine::tell(const News& news) {
  news_.push_back(news);
  if (loop_) loop_->interrupt();
}

bool Engine::start(int knock) {
  if (auto opened = board::SocketList::open()) board_ = std::move(*opened);
  auto reactor = Reactor::create();
  if (!reactor) return announce(reactor.error().message), false;
  reactor_ = reactor->get();
  // An eventfd gives an edge for every write, so it need never be read.
  knock_.emplace(*reactor_, [this](std::uint32_t) {
    if (loop_) loop_->interrupt();
  });
  if (auto started = knock_->start(knock, EPOLLIN | EPOLLET); !started) {
    return announce(started.error().message), false;
  }
  if (!shared_) {
    lone_reactor_ = std::move(*reactor);
    return true;
  }
  loop_.emplace(shared_, std::move(*reactor));
  rendezvous_.emplace(
      *reactor_, *shared_->key, shared_->config.connect_timeout,
      Rendezvous::Callbacks{
          [this](DealId deal, const Address& at, auto claim) { dial(deal, at, claim); },
          [this](DealId deal, const char* why) {
            tell({.kind = Kind::kMissed, .deal = deal, .reason = why});
          }});
  (void)check_paths(*shared_, {});  // Loads the RDMA providers now, while no fork can begin.
  return true;
}

std::span<const Carrier::News> Engine::wait(Duration timeout) {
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

void Engine::court(DealId deal, const Endpoints& endpoints) {
  const auto refuse = [&](Kind kind, const char* reason) {
    tell({.kind = kind, .deal = deal, .reason = reason});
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
  if (endpoints.connected_here) return rendezvous_->await_offer(deal, {local, peer});
  const auto port = listener_at(local);
  if (!port) return refuse(Kind::kMissed, announce(port.error().message));
  rendezvous_->offer(deal, {peer, local}, *port);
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

void Engine::dial(DealId deal, const Address& listener, ByteView claim) {
  const auto id = loop_->open(true, [&](runtime::Opening& opening) {
    return opening.connect({&listener, 1});
  });
  if (!id) return tell({.kind = Kind::kMissed, .deal = deal, .reason = keep(id.error().message)});
  Link& link = links_.try_emplace(*id, *loop_, *id).first->second;
  link.deal = deal;
  by_deal_[deal] = &link;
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
  Link& link = found->second;
  if (event.kind == Event::Kind::kMessage || event.kind == Event::Kind::kNotice) {
    on_message(link, event);
  } else if (event.kind == Event::Kind::kWritable) {
    link.on_writable();
  } else if (event.kind == Event::Kind::kConnected && link.deal != 0) {
    link.linked = true;
    link.in_doubt();  // Notes which paths are up.
    news_.push_back({Kind::kLinked, link.deal});
  } else if (event.kind == Event::Kind::kClosed) {
    on_closed(link);
    closed_.push_back(links_.extract(found));
  }
}

void Engine::on_message(Link& link, const Event& event) {
  if (event.status == Errc::kTooSmall || event.kind == Event::Kind::kNotice) return link.abort();
  if (event.status != Errc::kOk) return;
  filled_.push_back(event);
  if (link.linked) {
    if (link.deal != 0) news_.push_back({Kind::kMessage, link.deal, link.message(event)});
    return;
  }
  link.linked = true;
  link.deal = rendezvous_->take_claim(link.message(event));
  if (link.deal == 0) return link.abort();
  by_deal_[link.deal] = &link;
  link.in_doubt();
  news_.push_back({Kind::kLinked, link.deal});
}

void Engine::on_closed(Link& link) {
  if (link.closing()) --flushing_;
  if (link.deal == 0) return;
  by_deal_.erase(link.deal);
  news_.push_back(
      link.linked
          ? News{Kind::kLost, link.deal}
          : News{.kind = Kind::kMissed, .deal = link.deal, .reason = keep(link.error().message)});
}

void Engine::watch(DealId deal, int socket) {
  const auto report = [this, deal](std::uint32_t events) {
    tell({.kind = Kind::kKernel, .deal = deal, .events = events});
  };
  Watch& watch = watches_.try_emplace(deal, *reactor_, report).first->second;
  if (!watch.start(socket, EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET)) tell({Kind::kLost, deal});
}

void Engine::release(DealId deal, bool flush) {
  if (rendezvous_) rendezvous_->cancel(deal);
  watches_.erase(deal);
  const auto node = by_deal_.extract(deal);
  if (!node) return;
  Link& link = *node.mapped();
  link.deal = 0;
  link.linked = true;  // So that no message is taken for a claim.
  flushing_ += flush ? 1 : 0;
  flush ? link.close() : link.abort();
}

void Engine::show(std::span<const Listed> sockets) {
  std::vector<board::Socket> rows;
  for (const Listed& socket : sockets) {
    const Link* link = link_of(socket.deal);
    rows.push_back({socket.descriptor, address_of(socket.peer),
                    link != nullptr ? static_cast<std::uint64_t>(link->id()) : 0,
                    link != nullptr       ? ""
                    : problem_ != nullptr ? problem_
                                          : socket.reason});
  }
  if (board_) board_->show(std::move(rows));
  for (auto& [id, link] : links_) {
    link.in_doubt();
    const bool unclaimed = !link.linked && link.deal == 0;
    if (unclaimed && Clock::now() - link.made_at > shared_->config.connect_timeout) link.abort();
  }
}

}  // namespace

extern "C" OpenCarrier dts_preload_open_carrier;
Carrier* dts_preload_open_carrier(Host& host, int version) try {
  if (version != kCarrierVersion) return nullptr;
  isolate(host);
  return new Bulkhead(*new Engine, host);
} catch (const std::exception&) {
  return nullptr;
}

}  // namespace dts::preload
