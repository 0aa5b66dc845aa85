#include "frontends/preload/helper/dialler.h"

#include "dts/cm/peer_cache.h"
#include "frontends/preload/helper/known_hosts.h"

namespace dts::preload {
namespace {

using namespace std::chrono_literals;

// A server may restart under dts at any time, so its lack of a helper is soon checked again.
constexpr Duration kPlainMemory = 1s;
constexpr Duration kIdlePeerTimeout = 1min;
constexpr std::size_t kServersMax = 65536;
constexpr int kDatagramsInOneTurn = 256;

std::uint64_t hash_of(const Address& address) {
  return std::hash<std::string>()(address.to_string());
}

void store_alternates_of_handshake(const Tuple& dialled) {
  known_hosts::Host host{dialled.connecting};
  for (const auto& endpoint : runtime::peer_cache::alternates_of(dialled.accepting).endpoints) {
    const Address& remote = endpoint.addresses.remote;
    if (!remote.is_link_local()) host.alternates.push_back(remote);
  }
  known_hosts::store(dialled.accepting, host);
}

}  // namespace

Dialler::Dialler(Services& services)
    : services_(services),
      task_(services.loop, [this] { receive(); }),
      socket_(services.loop, task_) {}

Dialler::Server& Dialler::server(const Address& address) {
  if (servers_.size() > kServersMax) servers_.clear();
  return servers_[hash_of(address)];
}

// A silent server gets an invite for no connection, whose stream is the hash of its address.
std::string_view Dialler::recall_plain(const Tuple& tuple) {
  Server& known = server(tuple.accepting);
  if (services_.loop.now() - known.checked_at < kPlainMemory) return known.why_plain;
  if (!known.is_silent) return {};
  known.checked_at = services_.loop.now();
  const std::string_view reason = known.why_plain;
  invite(hash_of(tuple.accepting), {tuple.connecting.with_port(0), tuple.accepting},
         tuple.accepting);
  return reason;
}

void Dialler::invite(StreamId id, const Tuple& tuple, const Address& via) {
  if (!socket_.is_open() && !socket_.open(0)) return;
  const auto bytes = Invite{id, services_.id, tuple, via}.encode(services_.setup.key());
  for (const std::uint16_t port : discovery_ports(tuple.accepting.port())) {
    socket_.send(bytes, via.with_port(port));
  }
  // A datagram may be lost, and the server leaves a connection plain that it has no invite for.
  if (Peer* peer = find_peer(server(tuple.accepting).helper)) {
    peer->send({Frame::Kind::kInvite, id, 0, bytes});
  }
}

void Dialler::receive() {
  while (const auto refused = socket_.receive_refusal()) {
    const auto invite = services_.setup.decode<Invite>(refused->bytes);
    Seeker* seeker = invite ? find_seeker(invite->stream) : nullptr;
    if (seeker != nullptr && invite->via.same_host(invite->tuple.accepting)) {
      seeker->on_refusal(refused->address.port());
    }
  }
  for (int count = 0; count < kDatagramsInOneTurn; ++count) {
    const auto datagram = socket_.receive();
    if (!datagram) return;
    const auto answer = services_.setup.decode<Answer>(datagram->bytes);
    if (!answer) continue;
    if (Seeker* seeker = find_seeker(answer->stream)) {
      seeker->on_answer(*answer, datagram->address.port());
    } else if (answer->status == Answer::Status::kReady) {
      servers_.erase(answer->stream);
    }
  }
}

// A server that names no paths lists no alternates. The handshake then finds those that both ends
// may use.
void Dialler::remember_host(const Tuple& tuple, const Answer& answer) {
  const Tuple dialled{tuple.connecting, tuple.accepting.with_port(answer.via.port())};
  if (!answer.alternates.empty()) {
    known_hosts::store(tuple.accepting, {tuple.connecting, answer.alternates});
  } else if (find_peer(answer.helper) == nullptr) {
    to_remember_[answer.helper] = dialled;
  }
}

void Dialler::dial(const Answer& answer, const Address& via) {
  if (peers_.contains(answer.helper)) return;
  std::vector<Address> addresses = {via.with_port(answer.via.port())};
  for (const Address& address : answer.alternates) {
    if (!address.same_host(via)) addresses.push_back(address.with_port(answer.via.port()));
  }
  const Result<Peer*> peer = services_.peers.dial(addresses, *this);
  if (!peer) return announce(answer.helper, peer.error().message);
  (*peer)->helper = answer.helper;
  (*peer)->send({Frame::Kind::kHello, 0, services_.id});
  peers_[answer.helper] = *peer;
}

Peer* Dialler::find_peer(HelperId helper) {
  const auto found = peers_.find(helper);
  return found != peers_.end() && found->second->is_connected() ? found->second : nullptr;
}

void Dialler::close_idle_peers() {
  std::erase_if(peers_, [this](const auto& entry) {
    Peer& peer = *entry.second;
    if (peer.has_streams() || services_.loop.now() - peer.active_at() < kIdlePeerTimeout) {
      return false;
    }
    peer.close();
    return true;
  });
}

void Dialler::on_connected(Peer& peer) { announce(peer.helper, {}); }

void Dialler::on_frame(Peer& peer, const Frame& frame) {
  if (Seeker* seeker = find_seeker(frame.stream)) return seeker->on_frame(peer, frame);
  if (frame.kind == Frame::Kind::kOffer) peer.send({Frame::Kind::kDetach, frame.stream});
}

void Dialler::on_closed(Peer& peer, const Error& why) {
  const auto found = peers_.find(peer.helper);
  if (found == peers_.end() || found->second != &peer) return;
  peers_.erase(found);
  announce(peer.helper, why.message.empty() ? "the peer's helper has ended" : why.message);
}

void Dialler::announce(HelperId helper, std::string_view failure) {
  if (const auto entry = to_remember_.extract(helper); entry && failure.empty()) {
    store_alternates_of_handshake(entry.mapped());
  }
  for (const auto& [id, seeker] : seekers_) seeker->on_peer_change(helper, failure);
}

Dialler::Seeker* Dialler::find_seeker(StreamId id) const {
  const auto found = seekers_.find(id);
  return found != seekers_.end() ? found->second : nullptr;
}

}  // namespace dts::preload
