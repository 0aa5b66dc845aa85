#include "dts/worker/connection_impl.h"

#include <algorithm>
#include <utility>

#include "base/log.h"
#include "base/out_of_memory.h"

namespace dts::runtime {
namespace {

using core::PathIndex;
using Phase = core::Session::Phase;

// A peer that dials faster than links are fenced is told to wait.
constexpr std::size_t kLinksFencingMax = 2 * kPathsMax;
// How long a new connection waits for a better path that has lately been dead.
constexpr Duration kDeadPathWait = std::chrono::milliseconds(100);
constexpr Duration kMemoryWait = std::chrono::milliseconds(5);

core::Session::Setup setup_for(const Config& config, bool leads, std::uint64_t listener) {
  return {
      .settings = {limits_of(config), config.eager_limit, config.chunk_size, config.inflight_limit},
      .detector = {config.detect_floor, config.heartbeat, config.session_timeout,
                   config.pause_timeout != Duration() ? config.pause_timeout : kForever},
      .leads = leads,
      .connected_id = listener,
      .hold_down = {config.hold_down, config.hold_down_max},
      .seed = random_u64()};
}

}  // namespace

ConnectionImpl::ConnectionImpl(ConnectionTable& table, ConnectionId id, bool leads,
                               std::uint64_t listener)
    : table_(table),
      id_(id),
      leads_(leads),
      from_listener_(listener != 0),
      session_(setup_for(table.resources.config(), leads, listener), *this, table.regions,
               {table.events, id}, table.resources.reactor().now()),
      timer_(table.resources.reactor(), [this] { wake(); }),
      start_limit_(table.resources.now(), table.resources.config().connect_timeout),
      review_timer_(table.resources.reactor(), [this] { schedule_maintenance(); }) {
  review_timer_.arm(start_limit_.next_look());
}

ConnectionImpl::~ConnectionImpl() {
  table_.observer.on_gone(*this);
  table_.regions.forget(id_);
  set_on_socket(false);
  if (session_id_) table_.sessions.erase(*session_id_);
}

Connector& ConnectionImpl::open() {
  connector_ = std::make_unique<Connector>(table_.resources, table_.listen_ports,
                                           std::bind_front(&ConnectionImpl::begin, this),
                                           [this] { schedule_maintenance(); });
  return *connector_;
}

void ConnectionImpl::begin(Result<SessionParams> session_params,
                           std::unique_ptr<transport::Link> handshake_link) try {
  if (!session_params) return session_.end(session_params.error());
  // The caller is inside the socket's own poll, so even an unwanted one must outlive this call.
  if (session_.ending()) return connector_->discard(std::move(handshake_link));
  session_params_ = std::move(*session_params);
  session_id_ = session_id(session_params_.secret, leads_);
  table_.sessions[*session_id_] = this;
  session_.on_handshake(
      session_params_.peer_limits,
      peer_group_entry_.emplace(table_.peer_groups, session_params_, session_).shared_states());
  if (const auto index = session_params_.handshake_path) {
    Path& path = session_params_.paths[*index];
    path.last_pair =
        leads_ ? path.pairs.front() : AddressPair{session_params_.local, session_params_.peer};
    on_dialled(*index, std::move(handshake_link));
  }
  check_peer_listen_port();
  handshake_done_at_ = table_.resources.now();

  const Config& config = table_.resources.config();
  if (!leads_) {
    // The leader may wait for its first choice, by settings of its own.
    start_limit_ = {handshake_done_at_, config.connect_timeout + config.session_timeout};
    return;
  }
  fall_back_at_ = handshake_done_at_ + std::min(config.first_path_wait, start_limit_.left() / 2);
  diallers_.resize(session_params_.paths.size());
  for (PathIndex index = 0; index < diallers_.size(); ++index) {
    diallers_[index] = std::make_unique<PathDialler>(
        table_.resources, session_params_, session_, index,
        [this, index](auto link) { on_dialled(index, std::move(link)); });
  }
} catch (const std::bad_alloc&) {
  // No path of a session that has not met its peer can be asked about.
  if (session_.phase() == Phase::kHandshake) session_params_.paths.clear();
  diallers_.clear();
  session_.fail_out_of_memory();
  if (connector_) connector_->discard(std::move(handshake_link));
}

void ConnectionImpl::check_peer_listen_port() {
  const bool has_answered = connector_ && connector_->has_dialled();
  if (has_answered || session_params_.peer_listen_port.empty()) return;
  const SessionRequest ask{RequestKind::kAsk, session_id(session_params_.secret, !leads_), 0,
                           random_u64()};
  port_check_ = table_.port_checks.share(table_.resources, session_params_.peer_listen_port,
                                         ask.encode(session_params_.secret));
}

void ConnectionImpl::wake() {
  if (!std::exchange(queued_, true)) table_.ready.push_back(this);
}

void ConnectionImpl::schedule_maintenance() {
  maintenance_due_ = true;
  wake();
}

void ConnectionImpl::run() {
  queued_ = false;
  if (closed_) return;
  const bool supervised = session_.run();
  // Data moves the deadline too often to put the timer back each time.
  if (supervised || session_.deadline() < timer_.due()) timer_.arm(session_.deadline());
  if (supervised || std::exchange(maintenance_due_, false)) [[unlikely]]
    maintain();
}

void ConnectionImpl::abort(const char* why) {
  if (!if_memory_allows([&] { session_.end({Errc::kAborted, why}); })) {
    session_.end({Errc::kAborted, "aborted"});
  }
}

void ConnectionImpl::linger(Duration limit, bool will_close) {
  if (path_override_) path_override_->stop_asking();
  if (!linger_) linger_.emplace(table_.resources.now(), limit, will_close);
  session_.begin_closing();
  schedule_maintenance();
}

void ConnectionImpl::mark_linger_awaited() {
  if (!linger_) return;
  linger_->mark_awaited();
  schedule_maintenance();
}

void ConnectionImpl::abandon(Duration limit) {
  const bool will_close = session_.can_close_without_buffers();
  if (!linger_ && !will_close && session_.count_unconfirmed() == 0) {
    abort("its worker was destroyed");
  }
  // It says goodbye before a link that holds buffers is destroyed.
  if (session_.ending()) session_.run();
  if (session_.error().code != Errc::kAborted) linger(limit, will_close);
  mark_linger_awaited();
  schedule_maintenance();
  if (!if_memory_allows([this] { session_.release_buffers(); })) session_.fail_out_of_memory();
}

void ConnectionImpl::maintain() try {
  review_timer_.cancel();
  if (linger_) {
    linger_->review(session_, table_.resources.now());
    review_timer_.arm(linger_->next_review(table_.resources.now()));
    maintenance_due_ = true;  // Every acknowledgement may be the last that it waits for.
  }
  if (!history_.path() && !session_.ending()) review_start();
  if (connector_ && connector_->is_closed()) {
    session_params_.peer = connector_->peer();
    connector_.reset();
  }
  if (drill_) maintain_drill();
  if (session_.ending()) return on_ending();
  if (session_.phase() == Phase::kHandshake) return;

  if (protection_.refresh(table_.nics, session_params_, session_, table_.resources.now()))
    pending_update_ = Update::kStateChange;
  if (history_.path()) {
    if (health_log_.review(session_params_, session_, protection_, table_.resources.now()))
      pending_update_ = Update::kStateChange;
    review_by(health_log_.next_review());
  }
  if (pending_update_ != Update::kNone) {
    table_.observer.on_update(
        *this, std::exchange(pending_update_, Update::kNone) == Update::kStateChange);
  }
  apply_path_updates();
  if (has_links() && !session_.suspended()) {
    liveness_query_.reset();
  } else if (!liveness_query_) {
    liveness_query_ =
        std::make_unique<LivenessQuery>(table_.resources, session_params_, leads_, port_check_,
                                        [this](auto status) { on_peer_status(status); });
  }
  if (leads_ && session_.epoch() == 0) try_to_start();
} catch (const std::bad_alloc&) {
  if (!history_.path() && !session_.ending()) return session_.fail_out_of_memory();
  // Once it has started, all of this can wait.
  maintenance_due_ = true;
  timer_.arm(std::min(timer_.due(), table_.resources.now() + kMemoryWait));
}

void ConnectionImpl::on_ending() {
  diallers_.clear();
  liveness_query_.reset();
  if (session_id_) table_.sessions.erase(*std::exchange(session_id_, std::nullopt));
  if (session_.phase() != Phase::kClosed) return;
  closed_ = true;
  table_.observer.on_gone(*this);
  set_on_socket(false);
  // The application never heard of it, so it does not hear of its end either.
  if (from_listener_ && !history_.path()) table_.events.pop_back();
  review_timer_.cancel();
  const Error& error = session_.error();
  if (const std::size_t count =
          linger_ && error.code != Errc::kOk ? session_.count_unconfirmed() : 0) {
    log::warning("{}: left with {} sent {} that the peer's library has not confirmed",
                 info().peer.to_string(), count, count == 1 ? "message" : "messages");
  }
  log::info("{}: closed{}", info().peer.to_string(),
            error.code == Errc::kOk ? "" : ": " + error.message);
}

void ConnectionImpl::on_note(Bytes bytes) {
  if (auto note = PathUpdate::decode(bytes); note && note->path < session_params_.paths.size()) {
    path_updates_[note->path] = std::move(note->params);
    schedule_maintenance();
  } else if (const auto sharing = NicSharing::decode(bytes)) {
    protection_.on_note(*sharing);
    schedule_maintenance();
  }
}

void ConnectionImpl::apply_path_updates() {
  for (const auto& [index, params] : std::exchange(path_updates_, {})) {
    if (leads_) {
      diallers_[index]->on_answer(params);
      continue;
    }
    const PathParams answer = answer_path(table_.resources, table_.listen_ports, session_params_,
                                          params, Offer::kRepeated, session_params_.paths[index]);
    session_.send_note(PathUpdate{static_cast<std::uint8_t>(index), answer}.encode());
  }
}

void ConnectionImpl::try_to_start() {
  const TimePoint now = table_.resources.now();
  bool may_still_connect = false;
  for (PathIndex index = 0; index < diallers_.size(); ++index) {
    const Path& path = session_params_.paths[index];
    if (!may_start_on(session_params_, path)) continue;
    if (session_.has_link(index)) return session_.start(index);
    if (diallers_[index]->has_failed()) continue;
    const Address& host = path.pairs.front().remote;
    const bool was_dead = peer_cache::is_unreachable(host, path.transport, now) ||
                          peer_cache::is_unreachable(host, TransportKind::kTcp, now);
    const TimePoint until =
        was_dead ? std::min(fall_back_at_, handshake_done_at_ + kDeadPathWait) : fall_back_at_;
    if (now < until) return review_by(until);
    if (until > handshake_done_at_ + kDeadPathWait)
      peer_cache::note_reachable(host, path.transport, false, now);
    may_still_connect = true;
  }
  if (!may_still_connect) session_.end(no_path_error(session_params_));
}

void ConnectionImpl::review_start() {
  if (!start_limit_.has_run_out(table_.resources.now())) return review_by(start_limit_.next_look());
  if (leads_ && session_.phase() == Phase::kWaiting)
    return session_.end(no_path_error(session_params_));
  session_.end(
      {Errc::kTimedOut, "no answer from " + info().peer.to_string() + " within connect_timeout"});
}

void ConnectionImpl::on_dialled(PathIndex index, std::unique_ptr<transport::Link>&& link) {
  if (link) {
    session_.join(index, std::move(link));
    protection_.on_links_changed();
    Path& path = session_params_.paths[index];
    peer_cache::note_reachable(path.last_pair.remote, path.transport, true, table_.resources.now());
    path.problem = {Errc::kClosed, "the connection has ended"};
    if (connected()) log::info("{}: {} is up", session_params_.peer.to_string(), path.name);
    if (drill_) drill_->observe();
    pending_update_ = Update::kStateChange;
  }
  schedule_maintenance();
}

void ConnectionImpl::on_peer_status(LivenessQuery::PeerStatus status) {
  if (status == LivenessQuery::PeerStatus::kAlive) {
    session_.on_peer_alive();
  } else if (status == LivenessQuery::PeerStatus::kPaused ||
             status == LivenessQuery::PeerStatus::kSilent) {
    session_.on_host_checked(status == LivenessQuery::PeerStatus::kPaused);
  } else if (status == LivenessQuery::PeerStatus::kRestarted) {
    session_.end({Errc::kPeerLost, "the peer has restarted, or has dropped the connection"});
  } else if (!has_links()) {  // While a link stands, a refusal may be a firewall's.
    session_.end({Errc::kPeerLost, "the peer has died: every address of it refuses"});
  }
}

bool ConnectionImpl::has_links() const {
  for (PathIndex index = 0; index < session_params_.paths.size(); ++index) {
    if (session_.has_link(index)) return true;
  }
  return false;
}

void ConnectionImpl::on_link_down(PathIndex index, const Error& why) {
  pending_update_ = Update::kStateChange;
  if (index < diallers_.size()) diallers_[index]->on_link_down();
  if (peer_group_entry_ && why.code == Errc::kUnreachable) {
    peer_group_entry_->alert(index, table_.resources.now());
    const Path& path = session_params_.paths[index];
    peer_cache::note_reachable(path.last_pair.remote, path.transport, false,
                               table_.resources.now());
  }
  if_memory_allows([&] {
    Path& path = session_params_.paths[index];
    log::info("{}: {} is down: {}", session_params_.peer.to_string(), path.name, why.message);
    path.problem = why;
    history_.on_link_down(index, why);
  });
}

void ConnectionImpl::on_running(PathIndex index, core::Cause cause) {
  history_.on_running(session_params_, index, cause, session_.timeline(), table_.resources.now());
  protection_.on_links_changed();
  pending_update_ = Update::kStateChange;
  schedule_maintenance();
  set_on_socket(!session_.active()->caps.polled);
}

void ConnectionImpl::set_on_socket(bool on_socket) {
  if (std::exchange(on_socket_, on_socket)) --table_.on_sockets;
  if (on_socket) ++table_.on_sockets;
}

transport::ConnectReply ConnectionImpl::on_session_request(const SessionRequest& session_request,
                                                           ByteView request,
                                                           TransportKind listen_port) {
  if (!same_bytes(request, session_request.encode(session_params_.secret)))
    return refusal(Reply::kWrongProof);
  if (session_request.kind == RequestKind::kAsk)
    return {false, session_request.yes(session_params_.secret)};
  if (leads_ || session_request.path >= session_params_.paths.size())
    return refusal(Reply::kMalformed);
  Path& path = session_params_.paths[session_request.path];
  if (!path.possible() || path.transport != listen_port) return refusal(Reply::kMalformed);
  if (session_request.generation <= path.generation) return refusal(Reply::kStale);
  if (path.cut || session_.links_fencing() >= kLinksFencingMax) return refusal(Reply::kBusy);
  transport::ConnectReply answer{true, session_request.yes(session_params_.secret)};
  // Last, so that a dial that found no memory can be repeated.
  path.generation = session_request.generation;
  return answer;
}

void ConnectionImpl::on_join(const SessionRequest& session_request,
                             std::unique_ptr<transport::Link> link, const AddressPair& ends) {
  if (session_request.generation != session_params_.paths[session_request.path].generation) return;
  session_params_.paths[session_request.path].last_pair = ends;
  on_dialled(session_request.path, std::move(link));
}

Result<PathOverride*> ConnectionImpl::make_path_override() {
  if (!connected()) {
    return Error{Errc::kInvalidArgument,
                 "a path can be chosen only while the connection is connected"};
  }
  if (!path_override_) {
    path_override_ = std::make_unique<PathOverride>(
        table_.resources.reactor(), session_, session_params_.paths, [this] { return info(); });
  }
  pending_update_ = Update::kStateChange;
  return path_override_.get();
}

void ConnectionImpl::begin_drill(control::DrillTarget target, control::Sample& sample) {
  const auto on_change = [this] {
    for (PathIndex index = 0; index < diallers_.size(); ++index) {
      if (!session_params_.paths[index].cut) diallers_[index]->on_fault_healed();
    }
    pending_update_ = Update::kStateChange;
    schedule_maintenance();
  };
  drill_ =
      std::make_unique<ConnectionDrill>(table_.resources.reactor(), session_, session_params_.paths,
                                        history_, target, sample, on_change);
  session_.set_observed(true);
  schedule_maintenance();
}

// Asking to be tended after every run lets a connection with no trial pay nothing for this.
void ConnectionImpl::maintain_drill() {
  drill_->observe();
  if (drill_->is_over()) {
    session_.set_observed(false);
    return drill_.reset();
  }
  maintenance_due_ = true;
}

ConnectionInfo ConnectionImpl::info() const {
  ConnectionInfo info = history_.describe(session_params_, session_);
  info.is_protected = protection_.is_protected(session_);
  if (connector_) info.peer = connector_->peer();
  return info;
}

}  // namespace dts::runtime
