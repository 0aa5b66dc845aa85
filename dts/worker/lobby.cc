#include "dts/worker/lobby.h"

#include <algorithm>
#include <utility>

#include "base/log.h"
#include "base/out_of_memory.h"

namespace dts::runtime {

Lobby::Lobby(Site& site, Hub& hub, Host& host)
    : site_(site), hub_(hub), host_(host), timer_(site.reactor(), [this] { sweep(); }) {}

Connection* Lobby::find(const Claim& claim) const {
  const auto found = hub_.sessions.find(claim.session);
  return found != hub_.sessions.end() ? found->second : nullptr;
}

std::shared_ptr<Door> Lobby::listener_for(const Door& door, ByteView ticket) const {
  const std::uint64_t named = Hello::decode(ticket).value_or(Hello{}).listener;
  const std::uint64_t token = named != 0 ? named : door.token;
  return token != 0 && door.kind() == TransportKind::kTcp ? hub_.doors.find_listener(token)
                                                          : nullptr;
}

TimePoint Lobby::busy_until() const {
  return Share::is_full(visits_.size()) ? visits_.front().began_at + kUnprovenWaitMin : TimePoint();
}

transport::Answer Lobby::on_ticket(const Door& door, ByteView ticket) {
  if (const auto claim = Claim::decode(ticket)) {
    Connection* connection = find(*claim);
    if (connection == nullptr) return refusal(Reply::kUnknownSession);
    return connection->on_claim(*claim, ticket, door.kind());
  }
  if (!listener_for(door, ticket)) return refusal(Reply::kNotListening);
  if (!host_.has_room()) return refusal(Reply::kBusy);
  return answer_hello(ticket);
}

void Lobby::on_path(Door& door, ByteView ticket, std::unique_ptr<transport::Path> path,
                    const Address& local, const Address& remote) {
  if (const auto claim = Claim::decode(ticket)) {
    if (Connection* connection = find(*claim))
      connection->on_join(*claim, std::move(path), {local, remote});
    return;
  }
  std::shared_ptr<Door> listening = listener_for(door, ticket);
  if (!listening) return;
  const auto done = [this, remote, listener = listening->listener_id](Result<Agreement> agreement,
                                                                      auto link) {
    if (!agreement) return log_refusal(remote, agreement.error());
    if (!host_.has_room()) return log_refusal(remote, {Errc::kExhausted, "at connections_max"});
    host_.admit(listener).begin(std::move(agreement), std::move(link));
  };
  auto meeting = std::make_unique<Meeting>(site_, hub_.doors, done);
  Visit& visit = visits_.emplace_back();
  visit.meeting = std::move(meeting);
  visit.began_at = site_.now();
  visit.meeting->on_over = [this] { timer_.arm(site_.now()); };
  visit.meeting->follow(std::move(path), ticket, {local, remote}, door.shared_from_this(),
                        std::move(listening));
  timer_.arm(Share::is_full(visits_.size())
                 ? site_.now()
                 : std::min(timer_.due(), site_.now() + site_.config().connect_timeout));
}

// Strangers must not be able to flood the log.
void Lobby::log_refusal(const Address& peer, const Error& why) {
  // A peer that dials several addresses at once hangs up on all but one.
  const bool warn =
      why.code != Errc::kClosed && site_.now() - warned_at_ >= std::chrono::seconds(1);
  if (warn) warned_at_ = site_.now();
  if_memory_allows([&] {
    log::write(warn ? log::Level::kWarning : log::Level::kDebug,
               peer.to_string() + ": not accepted: " + why.message);
  });
}

void Lobby::sweep() {
  const Duration limit = site_.config().connect_timeout;
  visits_.remove_if([&](const Visit& visit) {
    return visit.meeting->over() || site_.now() >= visit.began_at + limit;
  });
  while (Share::is_full(visits_.size()) && site_.now() >= busy_until()) visits_.pop_front();
  if (!visits_.empty()) timer_.arm(visits_.front().began_at + limit);
}

}  // namespace dts::runtime
