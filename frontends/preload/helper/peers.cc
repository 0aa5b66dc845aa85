#include "frontends/preload/helper/peers.h"

#include "dts/worker/worker_impl.h"

namespace dts::preload {

Result<std::uint16_t> Peers::listen(Peer::Owner& owner) {
  if (port_ != 0) return port_;
  const auto listener = loop_.worker().listen(Address::parse(":0").value());
  if (!listener) return listener.error();
  acceptor_ = &owner;
  return port_ = listener->address.port();
}

Result<Peer*> Peers::dial(std::span<const Address> addresses, Peer::Owner& owner) {
  const auto id = loop_.worker().connect(addresses);
  if (!id) return id.error();
  return &peers_.try_emplace(*id, loop_, *id, owner, budget_, unposted_).first->second;
}

Peer* Peers::find(ConnectionId id) {
  const auto found = peers_.find(id);
  return found != peers_.end() ? &found->second : nullptr;
}

void Peers::on_event(const Event& event) {
  if (event.kind == Event::Kind::kConnected && acceptor_ != nullptr) {
    peers_.try_emplace(event.connection, loop_, event.connection, *acceptor_, budget_, unposted_);
  }
  if (Peer* peer = find(event.connection)) peer->on_event(event);
  if (event.kind == Event::Kind::kClosed) peers_.erase(event.connection);
}

void Peers::post() {
  for (const ConnectionId id : unposted_) {
    if (Peer* peer = find(id)) peer->post();
  }
  unposted_.clear();
}

void Peers::maintain() {
  for (auto& [id, peer] : peers_) peer.maintain();
}

TimePoint Peers::active_at() const {
  TimePoint latest{};
  for (const auto& [id, peer] : peers_) latest = std::max(latest, peer.active_at());
  return latest;
}

// No stream's bytes wait in a connection that is still being set up.
Peers::Marks Peers::flush() {
  Marks marks;
  for (auto& [id, peer] : peers_) {
    if (peer.is_connected()) marks[id] = peer.flush();
  }
  return marks;
}

bool Peers::have_confirmed(const Marks& marks) {
  return std::ranges::all_of(marks, [this](const auto& mark) {
    const Peer* peer = find(mark.first);
    return peer == nullptr || peer->has_confirmed(mark.second);
  });
}

void Peers::close() {
  for (auto& [id, peer] : peers_) peer.is_connected() ? peer.close() : loop_.worker().abort(id);
}

}  // namespace dts::preload
