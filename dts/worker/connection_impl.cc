#include "dts/worker/connection_impl.h"

#include <algorithm>
#include <utility>

#include "base/log.h"
#include "base/out_of_memory.h"

namespace dts::runtime {
namespace {

using core::PathIndex;
using Phase = core::Session::Phase;

constexpr Duration kMemoryWait = std::chrono::milliseconds(5);

core::Session::Setup setup_for(const ContextImpl& context, bool leads, std::uint64_t listener) {
  const Config& config = context.config;
  return {.settings = {.limits = limits_of(config),
                       .eager_bytes_max = config.eager_limit,
                       .chunk_bytes = config.chunk_size,
                       .direct_bytes_max = config.inflight_limit != 0
                                               ? config.inflight_limit
                                               : core::Settings().direct_bytes_max,
                       .fills_fast_links = config.inflight_limit == 0,
                       .ack_delay = context.ack_delay},
          .detector = {config.detect_floor, config.heartbeat, config.session_timeout,
                       config.pause_timeout != Duration() ? config.pause_timeout : kForever,
                       config.flow_control_wait},
          .leads = leads,
          .connected_id = listener,
          .hold_down = {config.hold_down, config.hold_down_max},
          .seed = random_u64(),
          .leaves_congestion = config.congestion_switch == Permission::kAllow};
}

}  // namespace

ConnectionImpl::ConnectionImpl(ConnectionTable& table, ConnectionId id, bool leads,
                               std::uint64_t listener)
    : table_(table),
      id_(id),
      leads_(leads),
      from_listener_(listener != 0),
      session_(setup_for(table.resources.context(), leads, listener), *this, table.regions,
               {table.events, id}, table.resources.reactor().now()),
      timer_(table.resources.reactor(), [this] { wake(); }),
      start_limit_(table.resources.now(), table.resources.config().connect_timeout),
      review_timer_(table.resources.reactor(), [this] { schedule_maintenance(); }),
      path_manager_(table.resources, table.listen_ports, session_params_, session_, leads, *this) {
  review_timer_.arm(start_limit_.next_check());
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
  // The caller is inside the link's own callback, so even an unwanted link must outlive this call.
  if (session_.ending()) return connector_->discard(std::move(handshake_link));
  session_params_ = std::move(*session_params);
  session_id_ = session_id(session_params_.secret, leads_);
  table_.sessions[*session_id_] = &path_manager_;
  session_.on_handshake(
      session_params_.peer_limits,
      peer_group_entry_.emplace(table_.peer_groups, session_params_, session_).shared_states(),
      session_params_.stripe);
  session_.assume_drained_at_peer(session_params_.drained_at_peer);
  apply_drains();
  path_manager_.start(std::move(handshake_link), start_limit_.left());
  if (!connector_ || !connector_->has_dialled()) path_manager_.check_peer_port(table_.port_checks);
  if (!leads_) {
    // The leader may wait for its first choice of path, for as long as its own config says.
    const Config& config = table_.resources.config();
    start_limit_ = {table_.resources.now(), config.connect_timeout + config.session_timeout};
  }
} catch (const std::bad_alloc&) {
  // Before on_handshake() the session has no paths, so info() must not list any.
  if (session_.phase() == Phase::kHandshake) session_params_.paths.clear();
  path_manager_.stop();
  session_.fail_out_of_memory();
  if (connector_) connector_->discard(std::move(handshake_link));
}

void ConnectionImpl::apply_drains() {
  session_.set_drained(drained_paths(table_.resources, session_params_));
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
  // Traffic postpones the deadline too often to re-arm the timer each time. A timer that fires
  // early is harmless.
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
  // Run the session now, so that it sends BYE before a link that holds buffers is destroyed.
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
    maintenance_due_ = true;  // Any acknowledgement may be the last that the linger needs.
  }
  if (!history_.path() && !session_.ending()) review_start();
  if (connector_ && connector_->is_closed()) {
    session_params_.peer = connector_->peer();
    connector_.reset();
  }
  if (drill_) maintain_drill();
  if (session_.ending()) return on_ending();
  if (session_.phase() == Phase::kHandshake) return;

  // Before the start only for a drain, since a failed allocation would then end the connection.
  if (has_new_link_ && (history_.path() || !table_.resources.drained().empty())) {
    note_interfaces(table_.resources, session_params_.paths);
    apply_drains();
    has_new_link_ = false;
    pending_update_ = Update::kStateChange;
  }
  // Not before the start, when a failed allocation in these would end the connection.
  if (history_.path()) {
    if (protection_.refresh(table_.resources.nics(), session_params_, session_,
                            table_.resources.now()))
      pending_update_ = Update::kStateChange;
    if (health_log_.review(session_params_, session_, protection_, table_.resources.now()))
      pending_update_ = Update::kStateChange;
    if (std::exchange(drained_, session_.drained()) != drained_)
      pending_update_ = Update::kStateChange;
    review_by(health_log_.next_review());
  }
  if (pending_update_ != Update::kNone) {
    table_.observer.on_update(
        *this, std::exchange(pending_update_, Update::kNone) == Update::kStateChange);
  }
  if (const TimePoint next = path_manager_.maintain(); next != kNever) review_by(next);
} catch (const std::bad_alloc&) {
  if (!history_.path() && !session_.ending()) return session_.fail_out_of_memory();
  // For a connection that has started, maintenance can wait until there is memory again.
  maintenance_due_ = true;
  timer_.arm(std::min(timer_.due(), table_.resources.now() + kMemoryWait));
}

void ConnectionImpl::on_ending() {
  path_manager_.stop();
  if (session_id_) table_.sessions.erase(*std::exchange(session_id_, std::nullopt));
  if (session_.phase() != Phase::kClosed) return;
  closed_ = true;
  table_.observer.on_gone(*this);
  set_on_socket(false);
  // The application never got kConnected for this connection, so take back its kClosed.
  if (is_unreported()) table_.events.pop_back();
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
  if (auto update = PathUpdate::decode(bytes)) {
    path_manager_.on_path_update(std::move(*update));
  } else if (const auto sharing = NicSharing::decode(bytes)) {
    protection_.on_note(*sharing);
    schedule_maintenance();
  }
}

void ConnectionImpl::review_start() {
  if (!start_limit_.has_run_out(table_.resources.now()))
    return review_by(start_limit_.next_check());
  if (leads_ && session_.phase() == Phase::kWaiting)
    return session_.end(no_path_error(session_params_));
  session_.end(
      {Errc::kTimedOut, "no answer from " + info().peer.to_string() + " within connect_timeout"});
}

void ConnectionImpl::on_link_up(PathIndex index) {
  has_new_link_ = true;
  protection_.on_links_changed();
  pending_update_ = Update::kStateChange;
  const Path& path = session_params_.paths[index];
  if (path.is_found_standby) {
    log::info("{}: {} is up: found a standby on {}, from {} to {}",
              session_params_.peer.to_string(), path.name, path.spec.interface,
              path.last_pair.local.host(), path.last_pair.remote.host());
  } else if (connected()) {
    log::info("{}: {} is up", session_params_.peer.to_string(), path.name);
  }
  if (drill_) drill_->observe();
}

void ConnectionImpl::on_link_down(PathIndex index, const Error& why) {
  pending_update_ = Update::kStateChange;
  path_manager_.on_link_down(
      index,
      peer_group_entry_ ? peer_group_entry_->note_loss(index, table_.resources.now()) : Duration());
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
  history_.on_running(session_params_, index, cause, session_, table_.resources.now());
  protection_.on_links_changed();
  pending_update_ = Update::kStateChange;
  schedule_maintenance();
  set_on_socket(!session_.active()->caps.polled);
}

void ConnectionImpl::set_on_socket(bool on_socket) {
  if (std::exchange(on_socket_, on_socket)) --table_.on_sockets;
  if (on_socket) ++table_.on_sockets;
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
    path_manager_.on_faults_changed();
    pending_update_ = Update::kStateChange;
    schedule_maintenance();
  };
  drill_ =
      std::make_unique<ConnectionDrill>(table_.resources.reactor(), session_, session_params_.paths,
                                        history_, target, sample, on_change);
  session_.set_observed(true);
  schedule_maintenance();
}

// A drill observes every run by keeping maintenance due. That way run() needs no check for a drill.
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
