#include "frontends/preload/helper/listeners.h"

#include <set>

#include "frontends/preload/helper/sockets.h"

namespace dts::preload {
namespace {

constexpr int kInvitesInOneTurn = 4096;

std::uint16_t key_of(std::uint16_t tcp_port) { return discovery_ports(tcp_port).front(); }

}  // namespace

Listeners::Ports::Ports(Listeners& owner, std::uint16_t tcp_port)
    : task(owner.loop_, [&owner, tcp_port] { owner.receive(tcp_port); }),
      sockets{DatagramSocket(owner.loop_, task), DatagramSocket(owner.loop_, task)} {}

void Listeners::Ports::open(std::uint16_t tcp_port) {
  const auto numbers = discovery_ports(tcp_port);
  if (sockets[0].is_open() || sockets[0].open(numbers[0])) return sockets[1].close();
  if (!sockets[1].is_open()) sockets[1].open(numbers[1]);
}

bool Listeners::add(const Fd& socket) {
  const ino_t inode = inode_of(socket);
  if (listeners_.contains(inode)) return true;
  const int state = tcp_state(socket);
  const Address address = local_address(socket);
  if ((state != TCP_CLOSE && state != TCP_LISTEN) || address.port() == 0 || !open_.add(socket)) {
    return false;
  }
  listeners_[inode] = {
      address, address.family() == AF_INET6 && get_option(socket, IPPROTO_IPV6, IPV6_V6ONLY) == 0};
  const std::uint16_t port = address.port();
  ports_.try_emplace(key_of(port), *this, port).first->second.open(port);
  return true;
}

bool Listeners::has(const Address& address) {
  forget_closed();
  return std::ranges::any_of(listeners_, [&](const auto& entry) {
    const auto& [bound, takes_both_families] = entry.second;
    if (bound.port() != address.port()) return false;
    if (!bound.is_wildcard()) return bound.same_host(address);
    return (takes_both_families || bound.family() == address.family()) && is_own_address(address);
  });
}

bool Listeners::has_discovery_port(std::uint16_t tcp_port) const {
  const auto found = ports_.find(key_of(tcp_port));
  return found != ports_.end() &&
         std::ranges::any_of(found->second.sockets, &DatagramSocket::is_open);
}

void Listeners::receive(std::uint16_t tcp_port) {
  const auto found = ports_.find(key_of(tcp_port));
  if (found == ports_.end()) return;
  for (DatagramSocket& socket : found->second.sockets) {
    for (int count = 0; socket.is_open() && count < kInvitesInOneTurn; ++count) {
      const auto datagram = socket.receive();
      if (!datagram) break;
      handler_(socket, *datagram);
    }
  }
}

void Listeners::forget_closed() {
  if (const auto open = open_.list()) {
    std::erase_if(listeners_, [&](const auto& entry) { return !open->contains(entry.first); });
  }
}

void Listeners::refresh() {
  if (ports_.empty()) return;
  forget_closed();
  std::set<std::uint16_t> needed;
  for (const auto& [inode, listener] : listeners_) {
    const std::uint16_t port = listener.address.port();
    needed.insert(key_of(port));
    receive(port);  // The second port may be about to close.
    ports_.at(key_of(port)).open(port);
  }
  std::erase_if(ports_, [&](const auto& entry) { return !needed.contains(entry.first); });
}

}  // namespace dts::preload
