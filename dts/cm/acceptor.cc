#include "dts/cm/acceptor.h"

#include <algorithm>
#include <utility>

#include "base/log.h"
#include "base/out_of_memory.h"
#include "dts/cm/connector.h"

namespace dts::runtime {

Acceptor::Acceptor(WorkerResources& resources, ListenPorts& listen_ports, Host& host)
    : resources_(resources),
      listen_ports_(listen_ports),
      host_(host),
      timer_(resources.reactor(), [this] { sweep(); }) {}

std::shared_ptr<ListenPort> Acceptor::listener_for(const ListenPort& listen_port,
                                                   ByteView request) const {
  const std::uint64_t named = Hello::decode(request).value_or(Hello{}).listener;
  const std::uint64_t token = named != 0 ? named : listen_port.token;
  return token != 0 && listen_port.kind() == TransportKind::kTcp
             ? listen_ports_.find_listener(token, listen_port)
             : nullptr;
}

TimePoint Acceptor::busy_until() const {
  return Share::is_full(pending_.size()) ? pending_.front().began_at + kUnprovenWaitMin
                                         : TimePoint();
}

Room Acceptor::room_for(const ListenPort& listen_port, ByteView request) const {
  if (!listener_for(listen_port, request) || host_.room() == 0) return Room::kNone;
  const std::size_t unfinished = std::ranges::count_if(
      pending_, [](const PendingHandshake& pending) { return !pending.handshake->has_ended(); });
  return unfinished < host_.room() ? Room::kFree : Room::kContested;
}

transport::ConnectReply Acceptor::on_request(const ListenPort& listen_port, ByteView request) {
  if (const auto session_request = SessionRequest::decode(request)) {
    PathManager* manager = host_.find_session(session_request->session);
    if (manager == nullptr) return refusal(Reply::kUnknownSession);
    return manager->on_request(*session_request, request, listen_port.kind());
  }
  if (!listener_for(listen_port, request)) return refusal(Reply::kNotListening);
  if (host_.room() == 0) return refusal(Reply::kBusy);
  return answer_hello(request);
}

void Acceptor::on_link(ListenPort& listen_port, ByteView request,
                       std::unique_ptr<transport::Link> link, const Address& local,
                       const Address& remote) {
  if (const auto session_request = SessionRequest::decode(request)) {
    if (PathManager* manager = host_.find_session(session_request->session)) {
      manager->on_join(*session_request, std::move(link), {local, remote});
    }
    return;
  }
  std::shared_ptr<ListenPort> listening = listener_for(listen_port, request);
  if (!listening) return;
  const auto done = [this, remote, listener = listening->listener_id](
                        Result<SessionParams> session_params, auto handshake_link) {
    if (!session_params) return log_refusal(remote, session_params.error());
    if (host_.room() == 0) return log_refusal(remote, {Errc::kExhausted, "at connections_max"});
    host_.admit(listener, std::move(*session_params), std::move(handshake_link));
  };
  auto handshake = std::make_unique<Handshake>(resources_, listen_ports_, done);
  PendingHandshake& pending = pending_.emplace_back();
  pending.handshake = std::move(handshake);
  pending.began_at = resources_.now();
  pending.handshake->on_closed = [this] { timer_.arm(resources_.now()); };
  pending.handshake->follow(std::move(link), request, {local, remote},
                            listen_port.shared_from_this(), std::move(listening));
  timer_.arm(Share::is_full(pending_.size())
                 ? resources_.now()
                 : std::min(timer_.due(), resources_.now() + resources_.config().connect_timeout));
}

// Warnings are rate-limited, so that unauthenticated peers cannot flood the log.
void Acceptor::log_refusal(const Address& peer, const Error& why) {
  // A peer that dials several addresses at once hangs up on all but one.
  const bool warn =
      why.code != Errc::kClosed && resources_.now() - warned_at_ >= std::chrono::seconds(1);
  if (warn) warned_at_ = resources_.now();
  if_memory_allows([&] {
    log::write(warn ? log::Level::kWarning : log::Level::kDebug,
               peer.to_string() + ": not accepted: " + why.message);
  });
}

void Acceptor::sweep() {
  const Duration limit = resources_.config().connect_timeout;
  pending_.remove_if([&](const PendingHandshake& pending) {
    return pending.handshake->is_closed() || resources_.now() >= pending.began_at + limit;
  });
  while (Share::is_full(pending_.size()) && resources_.now() >= busy_until()) pending_.pop_front();
  if (!pending_.empty()) timer_.arm(pending_.front().began_at + limit);
}

}  // namespace dts::runtime
