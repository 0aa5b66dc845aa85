#include "frontends/preload/helper/acceptor.h"

#include "dts/context/path_addresses.h"

namespace dts::preload {
namespace {

using namespace std::chrono_literals;

// A client repeats its invite well within this, for as long as its connection waits in the backlog.
constexpr Duration kInviteLifetime = 20s;
constexpr std::size_t kExpectedMax = 65536;
constexpr Duration kAlternatesLifetime = 5s;

}  // namespace

Acceptor::Acceptor(Services& services)
    : services_(services),
      listeners_(services.loop, [this](DatagramSocket& socket, const auto& datagram) {
        on_datagram(socket, datagram);
      }) {}

void Acceptor::on_listen(Caller& caller, Caller::Message& message) {
  const bool added = services_.setup.problem().empty() && listeners_.add(message.descriptors[0]);
  message.descriptors.clear();  // Before the program goes on, so that its close is the last one.
  caller.reply(added);
}

void Acceptor::on_datagram(DatagramSocket& socket, const DatagramSocket::Datagram& datagram) {
  const auto invite = services_.setup.decode<Invite>(datagram.bytes);
  if (!invite) return;
  Answer answer{invite->stream, services_.id, judge(*invite), invite->via};
  // Behind address translation, the connection will not have the tuple that the invite names.
  if (invite->via.same_host(invite->tuple.accepting) &&
      !datagram.address.same_host(invite->tuple.connecting) &&
      !services_.setup.is_in_subnets(datagram.address)) {
    answer.status = Answer::Status::kOutsideSubnets;
  }
  if (answer.status == Answer::Status::kReady) {
    const auto port = services_.peers.listen(*this);
    if (!port) answer.status = Answer::Status::kNoPath;
    if (port) answer.via = answer.via.with_port(*port);
  }
  if (answer.status == Answer::Status::kReady) {
    if (services_.loop.now() >= alternates_expire_) {
      alternates_ = runtime::path_addresses(services_.setup.context()->paths);
      alternates_expire_ = services_.loop.now() + kAlternatesLifetime;
    }
    answer.alternates = alternates_;
    expect(*invite);
  }
  socket.send(answer.encode(services_.setup.key()), datagram.address);
}

Answer::Status Acceptor::judge(const Invite& invite) {
  const auto& [client, server] = invite.tuple;
  // Another host must not reach a listener on loopback, nor pass for a local client.
  if (!listeners_.has(server) || client.is_loopback() != server.is_loopback()) {
    return Answer::Status::kNoListener;
  }
  if (!services_.setup.is_in_subnets(client)) return Answer::Status::kOutsideSubnets;
  // A client that has come round another way is in an outage, so a device may well be down.
  const bool is_fit = !invite.via.same_host(server) ||
                      services_.setup.find_obstacle(server, services_.loop.now()).empty();
  return is_fit ? Answer::Status::kReady : Answer::Status::kNoPath;
}

void Acceptor::expect(const Invite& invite) {
  if (invite.tuple.connecting.port() == 0 || incoming_.contains(invite.stream) ||
      expected_.size() >= kExpectedMax) {
    return;
  }
  expected_[invite.tuple.to_string()] = {invite, services_.loop.now() + kInviteLifetime};
}

void Acceptor::on_frame(Peer& peer, const Frame& frame) {
  if (frame.kind == Frame::Kind::kHello && peer.helper == 0) {
    peers_[peer.helper = frame.value] = &peer;
    for (auto& [id, incoming] : incoming_) incoming.wake();
  } else if (frame.kind == Frame::Kind::kStart) {
    peer.send({Frame::Kind::kDetach, frame.stream});
  } else if (frame.kind == Frame::Kind::kInvite || frame.kind == Frame::Kind::kOpen) {
    const auto invite = services_.setup.decode<Invite>(frame.payload);
    if (!invite || invite->helper != peer.helper) return;
    if (frame.kind == Frame::Kind::kOpen) return open(peer, *invite);
    // Nearly always the datagram has come first.
    const auto known = expected_.find(invite->tuple.to_string());
    const bool is_new = !incoming_.contains(invite->stream) &&
                        (known == expected_.end() || known->second.invite.stream != invite->stream);
    if (is_new && judge(*invite) == Answer::Status::kReady) expect(*invite);
  }
}

void Acceptor::open(Peer& peer, const Invite& invite) {
  const auto& [client, server] = invite.tuple;
  expected_.erase(invite.tuple.to_string());
  if (!listeners_.has(server) || !services_.setup.is_in_subnets(client) || client.is_loopback() ||
      server.is_loopback() || expected_.size() >= kExpectedMax) {
    return peer.send({Frame::Kind::kReset, invite.stream});
  }
  const auto key = std::make_shared<std::string>();
  auto stand_in = std::make_unique<StandIn>(
      services_.loop, server,
      [this, key, helper = invite.helper, id = invite.stream](bool is_open) {
        if (Peer* client_helper = find_peer(helper)) {
          client_helper->send({is_open ? Frame::Kind::kOpened : Frame::Kind::kReset, id});
        }
        if (!is_open) expected_.erase(*key);
      });
  *key = stand_in->tuple().to_string();
  if (expected_.contains(*key)) return peer.send({Frame::Kind::kReset, invite.stream});
  expected_[*key] = {invite, kNever, std::move(stand_in)};
}

void Acceptor::on_closed(Peer& peer, const Error& /*why*/) {
  if (find_peer(peer.helper) == &peer) peers_.erase(peer.helper);
}

Peer* Acceptor::find_peer(HelperId helper) const {
  const auto found = peers_.find(helper);
  return found != peers_.end() ? found->second : nullptr;
}

void Acceptor::on_accept(std::unique_ptr<Caller>& caller, Caller::Message& message) {
  Fd& accepted = message.descriptors[0];
  const Tuple tuple{peer_address(accepted), local_address(accepted)};
  std::string_view reason;
  if (is_connected(tcp_state(accepted))) {
    reason = serve(caller, message, tuple);
    if (reason.empty()) return;
  }
  message.descriptors[1].reset();
  services_.leave_plain(*caller, std::move(accepted), message.request.descriptor, tuple.connecting,
                        services_.setup.is_in_subnets(tuple.connecting) ? reason : "");
}

std::string_view Acceptor::serve(std::unique_ptr<Caller>& caller, Caller::Message& message,
                                 const Tuple& tuple) {
  Fd& accepted = message.descriptors[0];
  if (const auto obstacle = services_.find_obstacle(accepted); !obstacle.empty()) return obstacle;
  // The program may have got its listener from a process without the shim.
  listeners_.add(message.descriptors[1]);
  message.descriptors[1].reset();
  listeners_.receive(tuple.accepting.port());
  const auto found = expected_.extract(tuple.to_string());
  if (!found) {
    if (!listeners_.has_discovery_port(tuple.accepting.port())) {
      return "other programs have both of this port's UDP discovery ports";
    }
    const std::string& obstacle =
        services_.setup.find_obstacle(tuple.accepting, services_.loop.now());
    if (!obstacle.empty()) return obstacle;
    return "the peer sent no invite: it does not run under dts, has another key, or UDP is blocked";
  }
  const Invite& invite = found.mapped().invite;
  const bool is_stand_in = found.mapped().stand_in != nullptr;
  const auto [entry, is_new] =
      incoming_.try_emplace(invite.stream, services_, invite.stream, is_stand_in,
                            [this, helper = invite.helper] { return find_peer(helper); });
  if (!is_new) return "the peer has invited two connections as one";
  entry->second.on_end = [this, id = invite.stream] { incoming_.erase(id); };
  if (entry->second.begin(caller, accepted, is_stand_in ? invite.tuple : tuple,
                          message.request.descriptor)) {
    return {};
  }
  incoming_.erase(entry);
  return kNoLocalPair;
}

void Acceptor::maintain() {
  listeners_.refresh();
  std::erase_if(expected_,
                [this](const auto& entry) { return services_.loop.now() >= entry.second.expires; });
}

Delivery Acceptor::delivery() const {
  Delivery latest;
  for (const auto& [id, incoming] : incoming_) latest = std::max(latest, incoming.delivery());
  return latest;
}

}  // namespace dts::preload
