#include "frontends/preload/engine/peer_discovery.h"

#include <sys/epoll.h>
#include <sys/socket.h>

#include <algorithm>
#include <set>

namespace dts::preload {
namespace {

using namespace std::chrono_literals;

struct Step {
  Duration wait;        // Until the next step.
  bool even_if_silent;  // Send this offer even to a host that has stopped answering.
};
// The retry schedule. The early steps find a peer that began its search at the same moment. The
// late ones find a peer that first had to load and start dts.
constexpr Step kSteps[] = {{2ms, false},   {8ms, false}, {40ms, true}, {200ms, false},
                           {750ms, false}, {2s, true},   {3s, false},  {6s, false}};
constexpr unsigned kUnansweredMax = 3;
constexpr std::size_t kHostsMax = 4096;
constexpr int kDatagramsPerTurn = 16;

Fd bound_socket(const Address& address) {
  Fd fd(socket(address.family(), SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (fd && bind(fd.get(), address.data(), address.size()) != 0) fd.reset();
  return fd;
}

}  // namespace

// A bound UDP socket, and the upgrades that wait for an offer on it.
struct PeerDiscovery::Port {
  Port(Fd bound, Reactor& reactor, Watch::Callback callback)
      : fd(std::move(bound)), watch(reactor, std::move(callback)) {}

  Fd fd;
  Watch watch;
  std::set<UpgradeId> upgrades;
};

struct PeerDiscovery::Search {
  Search(PeerDiscovery& owner, UpgradeId id, const Tuple& ends)
      : upgrade(id), tuple(ends), timer(owner.reactor_, [this, &owner] { owner.step(*this); }) {}

  UpgradeId upgrade;
  Tuple tuple;
  std::optional<Offer> offer;  // At the accepting end.
  Port* port = nullptr;        // At the connecting end, once the port is bound.
  std::size_t steps = 0;
  Timer timer;
};

PeerDiscovery::PeerDiscovery(Reactor& reactor, const runtime::Key& key, Duration dial_max,
                             Callbacks callbacks)
    : reactor_(reactor), key_(key), dial_max_(dial_max), callbacks_(std::move(callbacks)) {}

PeerDiscovery::~PeerDiscovery() = default;

PeerDiscovery::Search& PeerDiscovery::begin(UpgradeId upgrade, const Tuple& tuple) {
  reactor_.update_now();
  return *(searches_[upgrade] = std::make_unique<Search>(*this, upgrade, tuple));
}

void PeerDiscovery::await_offer(UpgradeId upgrade, const Tuple& tuple) {
  step(begin(upgrade, tuple));
}

void PeerDiscovery::offer(UpgradeId upgrade, const Tuple& tuple, std::uint16_t listener_port) {
  Search& search = begin(upgrade, tuple);
  search.offer = Offer{{runtime::random_u64(), runtime::random_u64()}, listener_port};
  offered_[search.offer->nonce] = upgrade;
  step(search);
}

void PeerDiscovery::step(Search& search) {
  const std::string host = search.tuple.connecting.host();
  if (search.steps == std::size(kSteps)) {
    if (unanswered_.size() >= kHostsMax) unanswered_.clear();
    if (search.offer) ++unanswered_[host];
    callbacks_.on_failed(search.upgrade,
                         search.offer || search.port != nullptr
                             ? "the peer did not answer: it has no shim, another key, or a firewall"
                             : "the UDP port with this socket's number is taken");
    return cancel(search.upgrade);
  }
  const Step& now = kSteps[search.steps++];
  const bool last_offer = search.offer && search.steps == std::size(kSteps);
  search.timer.arm(reactor_.now() + (last_offer ? std::max(now.wait, dial_max_) : now.wait));
  if (!search.offer) return bind_port(search);
  const auto unanswered = unanswered_.find(host);
  if (now.even_if_silent || unanswered == unanswered_.end() ||
      unanswered->second < kUnansweredMax) {
    send_offer(search);
  }
}

// Errors are ignored: an offer that cannot be sent is handled like one that was lost.
void PeerDiscovery::send_offer(const Search& search) const {
  const Fd fd = bound_socket(search.tuple.accepting.with_port(0));
  const std::vector<std::byte> bytes = search.offer->encode(key_, search.tuple);
  const Address& to = search.tuple.connecting;
  if (fd) sendto(fd.get(), bytes.data(), bytes.size(), 0, to.data(), to.size());
}

void PeerDiscovery::bind_port(Search& search) {
  if (search.port != nullptr) return;
  const std::string name = search.tuple.connecting.to_string();
  if (!ports_.contains(name)) {
    Fd fd = bound_socket(search.tuple.connecting);
    if (!fd) return;
    auto port = std::make_unique<Port>(
        std::move(fd), reactor_, [this, name](std::uint32_t) { read_offers(std::string(name)); });
    if (!port->watch.start(port->fd.get(), EPOLLIN)) return;
    ports_[name] = std::move(port);
  }
  search.port = ports_[name].get();
  search.port->upgrades.insert(search.upgrade);
}

// Accepting an offer may destroy the port and its callback, so the caller passes a copy of `name`,
// and the loop ends there.
void PeerDiscovery::read_offers(const std::string& name) {
  const Port& port = *ports_.at(name);
  std::array<std::byte, Offer::kBytes + 1> buffer{};
  for (int i = 0; i < kDatagramsPerTurn; ++i) {
    const ssize_t size = recv(port.fd.get(), buffer.data(), buffer.size(), 0);
    if (size < 0) return;
    for (const UpgradeId upgrade : port.upgrades) {
      const Tuple& tuple = searches_.at(upgrade)->tuple;
      if (const auto offer = Offer::decode(ByteView(buffer).first(size), key_, tuple)) {
        callbacks_.on_offer(upgrade, tuple.accepting.with_port(offer->port),
                            offer->claim(key_, tuple));
        return cancel(upgrade);
      }
    }
  }
}

UpgradeId PeerDiscovery::take_claim(ByteView claim) {
  const auto nonce = Offer::nonce_of_claim(claim);
  const auto found = nonce ? offered_.find(*nonce) : offered_.end();
  if (found == offered_.end()) return 0;
  const UpgradeId upgrade = found->second;
  const Search& search = *searches_.at(upgrade);
  if (!runtime::same_bytes(claim, search.offer->claim(key_, search.tuple))) return 0;
  unanswered_.erase(search.tuple.connecting.host());
  cancel(upgrade);
  return upgrade;
}

void PeerDiscovery::cancel(UpgradeId upgrade) {
  const auto node = searches_.extract(upgrade);
  if (!node) return;
  const Search& search = *node.mapped();
  if (search.offer) offered_.erase(search.offer->nonce);
  if (search.port == nullptr) return;
  search.port->upgrades.erase(upgrade);
  if (search.port->upgrades.empty()) ports_.erase(search.tuple.connecting.to_string());
}

}  // namespace dts::preload
