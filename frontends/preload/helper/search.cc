#include "frontends/preload/helper/search.h"

#include <cerrno>

#include "frontends/preload/helper/known_hosts.h"

namespace dts::preload {
namespace {

using namespace std::chrono_literals;

constexpr Duration kBackoffMin = 25ms;
constexpr Duration kBackoffMax = 5s;
// How long the server's own address has to answer before its others are tried.
constexpr Duration kDetourDelay = 10ms;
// A server that has taken the connection and answers no invite for this long counts as silent.
constexpr Duration kSilentAfter = 2s;

constexpr std::string_view kNoHelper = "the peer does not run under dts";
constexpr std::string_view kSilent =
    "the peer answers no invite: it does not run under dts, has another key, or UDP is blocked";

}  // namespace

Search::Search(Services& services, Dialler& dialler, StreamId id, const Tuple& tuple, Task& task)
    : services_(services),
      dialler_(dialler),
      id_(id),
      tuple_(tuple),
      task_(task),
      backoff_(kBackoffMin) {
  dialler_.add(id_, *this);
  invite();
}

Search::~Search() { dialler_.remove(id_); }

void Search::invite() {
  invited_at_ = services_.loop.now();
  heard_directly_ = tried_alternates_ = has_detour_ = false;
  dialler_.invite(id_, tuple_, tuple_.accepting);
}

void Search::run(bool is_connected) {
  const TimePoint now = services_.loop.now();
  if (is_connected) connected_at_ = std::min(connected_at_, now);
  // The server's helper would have had to hear of the connection before its program accepted it.
  if (is_connected && helper_ == 0 && (has_failed() || now - connected_at_ >= kSilentAfter)) {
    return remember_failure();
  }
  if (now >= invited_at_ + backoff_) {
    backoff_ = std::min(4 * backoff_, kBackoffMax);
    invite();
  }
  task_.schedule_by(invited_at_ + backoff_);
  if (is_connected && helper_ == 0) task_.schedule_by(connected_at_ + kSilentAfter);
  if (heard_directly_ || tried_alternates_ || opening_) return;
  if (now < invited_at_ + kDetourDelay) return task_.schedule_by(invited_at_ + kDetourDelay);
  tried_alternates_ = true;
  for (const Address& alternate : known_hosts::load(tuple_.accepting).alternates) {
    dialler_.invite(id_, tuple_, alternate);
  }
}

bool Search::has_found() const {
  return helper_ != 0 || dialler_.find_peer(dialler_.server(tuple_.accepting).helper) != nullptr;
}

bool Search::seems_to_fail() const {
  return helper_ == 0 && (has_failed() || (first_port_refused_ &&
                                           !dialler_.server(tuple_.accepting).why_plain.empty()));
}

void Search::remember_failure() {
  if (std::exchange(remembered_, true)) return;
  if (why_declined_.empty()) why_declined_ = first_port_refused_ ? kNoHelper : kSilent;
  dialler_.server(tuple_.accepting) = {.why_plain = why_declined_,
                                       .is_silent = why_declined_ == kSilent,
                                       .checked_at = services_.loop.now()};
}

std::string Search::reason() const {
  if (helper_ == 0) {
    if (!why_declined_.empty()) return std::string(why_declined_);
    return first_port_refused_ ? std::string(kNoHelper) : "looking for the peer's helper";
  }
  if (dialler_.find_peer(helper_) != nullptr) {
    return "the peer's program has not accepted the connection through the shim";
  }
  if (dial_failure_.empty()) return "connecting to the peer's helper";
  return "cannot connect to the peer's helper: " + dial_failure_;
}

// A host that answers directly is not cut off. Its firewall or its backlog is holding the connect,
// and a detour must get round neither.
Peer* Search::find_detour() {
  return has_detour_ && !heard_directly_ ? dialler_.find_peer(helper_) : nullptr;
}

void Search::open(Peer& peer) {
  opening_ = true;
  const Invite invite{id_, services_.id, tuple_, tuple_.accepting};
  peer.send({Frame::Kind::kOpen, id_, 0, invite.encode(services_.setup.key())});
}

Peer* Search::find_offer() const {
  Peer* peer = services_.peers.find(offered_by_);
  return peer != nullptr && !peer->is_closing() ? peer : nullptr;
}

void Search::on_answer(const Answer& answer, std::uint16_t port) {
  task_.schedule();
  const bool is_direct = answer.via.same_host(tuple_.accepting);
  heard_directly_ |= is_direct;
  switch (answer.status) {
    case Answer::Status::kReady:
      break;
    case Answer::Status::kNoListener:
      if (is_direct) note_no_listener(port);
      return;
    case Answer::Status::kOutsideSubnets:
      return decline("this host is outside the peer's preload.subnets");
    case Answer::Status::kNoPath:
      return decline("the peer's helper has no usable paths");
  }
  if (opening_) return;
  helper_ = answer.helper;
  has_detour_ |= !is_direct;
  Dialler::Server& server = dialler_.server(tuple_.accepting);
  if (is_direct && server.helper != helper_) dialler_.remember_host(tuple_, answer);
  server = {.helper = helper_};
  dialler_.dial(answer, is_direct ? tuple_.accepting : answer.via);
}

void Search::on_refusal(std::uint16_t port) {
  task_.schedule();
  heard_directly_ = true;
  first_port_refused_ |= port == discovery_ports(tuple_.accepting.port()).front();
  note_no_listener(port);
}

void Search::note_no_listener(std::uint16_t port) {
  lacks_listener_[port == discovery_ports(tuple_.accepting.port()).front() ? 0 : 1] = true;
  if (lacks_listener_[0] && lacks_listener_[1]) decline(kNoHelper);
}

void Search::decline(std::string_view reason) {
  why_declined_ = reason;
  if (helper_ == 0) dialler_.server(tuple_.accepting).helper = 0;
}

void Search::on_frame(Peer& peer, const Frame& frame) {
  task_.schedule();
  if (frame.kind == Frame::Kind::kOffer) offered_by_ = peer.id();
  if (!opening_ || open_result_.value_or(0) != 0) return;
  if (frame.kind == Frame::Kind::kOffer || frame.kind == Frame::Kind::kOpened) open_result_ = 0;
  if (frame.kind == Frame::Kind::kReset) open_result_ = ECONNREFUSED;
}

void Search::on_peer_change(HelperId helper, std::string_view failure) {
  if (helper != helper_) return;
  task_.schedule();
  dial_failure_ = failure;
  if (opening_ && !failure.empty()) open_result_ = ETIMEDOUT;
}

}  // namespace dts::preload
