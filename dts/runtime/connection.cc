#include "dts/runtime/connection.h"

#include <algorithm>
#include <utility>

#include "base/log.h"

namespace dts::runtime {
namespace {

using core::PathIndex;
using Phase = core::Session::Phase;

// A peer that dials faster than links are fenced is told to wait.
constexpr std::size_t kLinksFencingMax = 2 * kPathsMax;

core::Session::Setup setup_for(const Config& config, bool leads, std::uint64_t listener) {
  return {
      .settings = {limits_of(config), config.eager_limit, config.chunk_size, config.inflight_limit},
      .health = {config.detect_floor, config.heartbeat, config.session_timeout},
      .leads = leads,
      .connected_id = listener};
}

}  // namespace

Connection::Connection(Hub& hub, ConnectionId id, bool leads, std::uint64_t listener)
    : hub_(hub),
      id_(id),
      leads_(leads),
      from_listener_(listener != 0),
      session_(setup_for(hub.site.config(), leads, listener), *this, hub.regions, {hub.events, id},
               hub.site.reactor().now()),
      timer_(hub.site.reactor(), [this] { wake(); }),
      give_up_at_(hub.site.now() + hub.site.config().connect_timeout),
      start_timer_(hub.site.reactor(), [this] { on_start_deadline(); }) {
  start_timer_.arm(give_up_at_);
}

Connection::~Connection() {
  set_on_socket(false);
  if (session_id_) hub_.sessions.erase(*session_id_);
}

Opening& Connection::open() {
  opening_ = std::make_unique<Opening>(hub_.site, hub_.doors, [this](auto agreement, auto link) {
    begin(std::move(agreement), std::move(link));
  });
  opening_->meeting().on_over = [this] {
    needs_tending_ = true;
    wake();
  };
  return *opening_;
}

void Connection::begin(Result<Agreement> agreement, std::unique_ptr<transport::Path> meeting_link) {
  if (!agreement) return session_.end(agreement.error());
  // The caller is inside the socket's own poll, so even an unwanted one must outlive this call.
  if (session_.ending()) return opening_->meeting().discard(std::move(meeting_link));
  agreement_ = std::move(*agreement);
  session_id_ = session_id(agreement_.secret, leads_);
  hub_.sessions[*session_id_] = this;
  session_.meet(agreement_.peer_limits, agreement_.routes.size());
  if (agreement_.meeting_route) on_dialled(*agreement_.meeting_route, std::move(meeting_link));

  const Config& config = hub_.site.config();
  if (!leads_) {
    // The leader may wait for its first choice, by settings of its own.
    give_up_at_ += config.session_timeout;
    return start_timer_.arm(give_up_at_);
  }
  settle_at_ = std::min(hub_.site.now() + config.first_path_wait,
                        hub_.site.now() + (give_up_at_ - hub_.site.now()) / 2);
  start_timer_.arm(settle_at_);
  diallers_.resize(agreement_.routes.size());
  for (PathIndex path = 0; path < diallers_.size(); ++path) {
    if (!agreement_.routes[path].possible()) continue;
    diallers_[path] =
        std::make_unique<Dialler>(hub_.site, agreement_, path,
                                  [this, path](auto link) { on_dialled(path, std::move(link)); });
    if (!session_.has_link(path)) diallers_[path]->dial_now();
  }
}

void Connection::wake() {
  if (!std::exchange(queued_, true)) hub_.ready.push_back(this);
}

void Connection::run() {
  queued_ = false;
  if (closed_) return;
  session_.run();
  if (session_.deadline() < timer_.due()) timer_.arm(session_.deadline());
  if (needs_tending_ || session_.phase() != Phase::kRunning ||
      session_.suspended() != was_suspended_) [[unlikely]] {
    tend();
  }
}

void Connection::tend() {
  needs_tending_ = false;
  if (opening_ && opening_->meeting().over()) {
    agreement_.peer = opening_->peer();
    opening_.reset();
  }
  if (session_.ending()) {
    diallers_.clear();
    inquiry_.reset();
    start_timer_.cancel();
    if (session_id_) hub_.sessions.erase(*std::exchange(session_id_, std::nullopt));
    if (session_.phase() != Phase::kClosed) return;
    closed_ = true;
    set_on_socket(false);
    // The application never heard of it, so it does not hear of its end either.
    if (from_listener_ && !history_.path()) hub_.events.pop_back();
    const Error& error = session_.error();
    log::info("{}: closed{}", info().peer.to_string(),
              error.code == Errc::kOk ? "" : ": " + error.message);
    return;
  }
  if (session_.phase() == Phase::kMeeting) return;

  if (std::exchange(was_suspended_, session_.suspended()) != session_.suspended()) {
    log::write(was_suspended_ ? log::Level::kWarning : log::Level::kInfo,
               agreement_.peer.to_string() +
                   (was_suspended_ ? ": suspended: no path answers" : ": resumed"));
  }
  if (has_links() && !session_.suspended()) {
    inquiry_.reset();
  } else if (!inquiry_) {
    inquiry_ = std::make_unique<Inquiry>(hub_.site, agreement_, leads_,
                                         [this](auto finding) { on_finding(finding); });
  }
  if (leads_ && session_.epoch() == 0) try_to_start();
  if (return_to_ && session_.move_to(*return_to_, core::Cause::kFailback)) return_to_.reset();
}

void Connection::try_to_start() {
  const bool settle = hub_.site.now() >= settle_at_;
  bool hopeful = false;
  for (PathIndex path = 0; path < diallers_.size(); ++path) {
    if (!diallers_[path] || !may_start_on(agreement_, agreement_.routes[path])) continue;
    if (session_.has_link(path)) return session_.start(path);
    if (diallers_[path]->has_failed()) continue;
    if (!settle) return;
    hopeful = true;
  }
  if (!hopeful) session_.end(no_path_error(agreement_));
}

void Connection::on_start_deadline() {
  if (hub_.site.now() < give_up_at_) {
    start_timer_.arm(give_up_at_);
    return wake();
  }
  if (leads_ && session_.phase() == Phase::kWaiting) return session_.end(no_path_error(agreement_));
  session_.end(
      {Errc::kTimedOut, "no answer from " + info().peer.to_string() + " within connect_timeout"});
}

void Connection::on_dialled(PathIndex path, std::unique_ptr<transport::Path> link) {
  if (link) {
    session_.join(path, std::move(link));
    agreement_.routes[path].problem = {Errc::kClosed, "the connection has ended"};
  }
  needs_tending_ = true;
  wake();
}

void Connection::on_finding(Inquiry::Finding finding) {
  if (finding == Inquiry::Finding::kAlive) {
    session_.on_witness();
  } else if (finding == Inquiry::Finding::kRestarted) {
    session_.end({Errc::kPeerLost, "the peer has restarted, or has dropped the connection"});
  } else if (!has_links()) {  // While a link stands, a refusal may be a firewall's.
    session_.end({Errc::kPeerLost, "the peer has died: every address of it refuses"});
  }
}

bool Connection::has_links() const {
  for (PathIndex path = 0; path < agreement_.routes.size(); ++path) {
    if (session_.has_link(path)) return true;
  }
  return false;
}

void Connection::on_link_down(PathIndex path, const Error& why) {
  Route& route = agreement_.routes[path];
  log::info("{}: {} is down: {}", agreement_.peer.to_string(), route.name, why.message);
  route.problem = why;
  history_.on_link_down(path, why);
  if (path < diallers_.size() && diallers_[path]) diallers_[path]->on_link_down();
  needs_tending_ = true;
}

void Connection::on_running(PathIndex path, core::Cause cause) {
  if (leads_ && cause == core::Cause::kAccessError && history_.path() < path) {
    return_to_ = history_.path();
  }
  history_.on_running(agreement_, path, cause, hub_.site.now());
  start_timer_.cancel();
  set_on_socket(!session_.active()->traits.polled);
  needs_tending_ = true;
}

void Connection::set_on_socket(bool on_socket) {
  if (std::exchange(on_socket_, on_socket)) --hub_.on_sockets;
  if (on_socket) ++hub_.on_sockets;
}

transport::Answer Connection::on_claim(const Claim& claim, ByteView ticket, TransportKind door) {
  if (!same_bytes(ticket, claim.encode(agreement_.secret))) return refusal(Reply::kWrongProof);
  if (claim.kind == TicketKind::kAsk) return {false, claim.yes(agreement_.secret)};
  if (leads_ || claim.path >= agreement_.routes.size()) return refusal(Reply::kMalformed);
  Route& route = agreement_.routes[claim.path];
  if (!route.possible() || route.transport != door) return refusal(Reply::kMalformed);
  if (claim.generation <= route.generation) return refusal(Reply::kStale);
  if (session_.links_fencing() >= kLinksFencingMax) return refusal(Reply::kBusy);
  route.generation = claim.generation;
  return {true, claim.yes(agreement_.secret)};
}

void Connection::on_join(const Claim& claim, std::unique_ptr<transport::Path> link) {
  if (claim.generation != agreement_.routes[claim.path].generation) return;
  on_dialled(claim.path, std::move(link));
}

ConnectionInfo Connection::info() const {
  ConnectionInfo info;
  info.state = session_.ending()                     ? ConnectionState::kClosed
               : !history_.path()                    ? ConnectionState::kConnecting
               : session_.suspended()                ? ConnectionState::kSuspended
               : session_.phase() == Phase::kRunning ? ConnectionState::kRunning
                                                     : ConnectionState::kSwitching;
  info.local = agreement_.local;
  info.peer = opening_ ? opening_->peer() : agreement_.peer;
  info.error = session_.error();
  history_.describe(agreement_.routes, info);
  for (PathIndex path = 0; path < agreement_.routes.size(); ++path) {
    const Route& route = agreement_.routes[path];
    PathInfo& described = info.paths.emplace_back(PathInfo{route.name, route.transport});
    if (!session_.has_link(path)) {
      described.problem = route.problem;
      continue;
    }
    const bool active = session_.active() != nullptr && session_.active()->index == path;
    described.state = active ? PathState::kActive : PathState::kStandby;
    described.round_trip = session_.health().round_trip(path);
  }
  const core::Counters counters = session_.counters();
  info.operations = counters.operations;
  info.direct_bytes = counters.direct_bytes;
  info.framed_bytes = counters.framed_bytes;
  return info;
}

}  // namespace dts::runtime
