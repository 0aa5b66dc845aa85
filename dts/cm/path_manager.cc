#include "dts/cm/path_manager.h"

#include <algorithm>
#include <utility>

#include "dts/cm/connector.h"
#include "dts/cm/encryption.h"

namespace dts::runtime {
namespace {

using core::PathIndex;

// A peer that dials faster than links are fenced is told to wait.
constexpr std::size_t kLinksFencingMax = 2 * kPathsMax;
// How long a new connection waits for a preferred path that has lately been dead.
constexpr Duration kDeadPathWait = std::chrono::milliseconds(100);

}  // namespace

PathManager::PathManager(WorkerResources& resources, ListenPorts& listen_ports,
                         SessionParams& params, core::Session& session, bool leads, Owner& owner)
    : resources_(resources),
      listen_ports_(listen_ports),
      params_(params),
      session_(session),
      leads_(leads),
      owner_(owner) {}

void PathManager::start(std::unique_ptr<transport::Link>&& handshake_link, Duration time_left) {
  if (const auto index = params_.handshake_path) {
    Path& path = params_.paths[*index];
    path.last_pair = leads_ ? path.pairs.front() : AddressPair{params_.local, params_.peer};
    add_link(*index, std::move(handshake_link));
  }
  if (!leads_) return;
  started_at_ = resources_.now();
  fall_back_at_ = started_at_ + std::min(resources_.config().first_path_wait, time_left / 2);
  diallers_.resize(params_.paths.size());
  for (PathIndex index = 0; index < diallers_.size(); ++index) {
    diallers_[index] = std::make_unique<PathDialler>(
        resources_, params_, session_, index,
        [this, index](auto link) { add_link(index, std::move(link)); });
  }
}

void PathManager::check_peer_port(PortChecks& checks) {
  if (params_.peer_listen_port.empty()) return;
  const SessionRequest ask{RequestKind::kAsk, session_id(params_.secret, !leads_), 0, random_u64()};
  port_check_ = checks.share(resources_, params_.peer_listen_port, ask.encode(params_.secret));
}

void PathManager::stop() {
  diallers_.clear();
  liveness_query_.reset();
}

TimePoint PathManager::maintain() {
  apply_path_updates();
  if (has_links() && !session_.suspended()) {
    liveness_query_.reset();
  } else if (!liveness_query_) {
    liveness_query_ = std::make_unique<LivenessQuery>(
        resources_, params_, leads_, port_check_, [this](auto status) { on_peer_status(status); });
  }
  return leads_ && session_.epoch() == 0 ? choose_first_path() : kNever;
}

// Starts the session on the most preferred path that has a link, but first gives the paths ahead of
// that one some time to connect. Drained paths come last. Returns when that time is up.
TimePoint PathManager::choose_first_path() {
  const TimePoint now = resources_.now();
  const TimePoint short_wait_end = started_at_ + kDeadPathWait;
  bool may_still_connect = false;
  for (std::size_t turn = 0; turn < 2 * diallers_.size(); ++turn) {
    const PathIndex index = turn % diallers_.size();
    const Path& path = params_.paths[index];
    if (!may_start_on(params_, path) || session_.drained()[index] != (turn != index)) continue;
    if (session_.has_link(index)) {
      session_.start(index);
      return kNever;
    }
    if (diallers_[index]->has_failed()) continue;
    const Address& host = path.pairs.front().remote;
    const bool was_dead = peer_cache::is_unreachable(host, path.transport, now) ||
                          peer_cache::is_unreachable(host, TransportKind::kTcp, now);
    const TimePoint until = was_dead ? std::min(fall_back_at_, short_wait_end) : fall_back_at_;
    if (now < until) return until;
    // Only the full wait is evidence that the path is dead.
    if (until > short_wait_end) peer_cache::note_reachable(host, path.transport, false, now);
    may_still_connect = true;
  }
  if (!may_still_connect) session_.end(no_path_error(params_));
  return kNever;
}

// `link` is null after a failed dial, which may change the choice of the first path.
void PathManager::add_link(PathIndex index, std::unique_ptr<transport::Link>&& link) {
  if (link) {
    Path& path = params_.paths[index];
    if (path.is_encrypted) {
      resources_.transport_worker(path.transport)
          .encrypt(link, link_secrets(params_, index, leads_));
    }
    session_.join(index, std::move(link));
    peer_cache::note_reachable(path.last_pair.remote, path.transport, true, resources_.now());
    owner_.on_link_up(index);
    // Shown only if the link goes away without a failure of its own.
    path.problem = {Errc::kClosed, "the connection has ended"};
  }
  owner_.schedule_maintenance();
}

void PathManager::on_link_down(PathIndex index, Duration redial_delay) {
  if (index < diallers_.size()) diallers_[index]->on_link_down(redial_delay);
}

void PathManager::on_faults_changed() {
  for (PathIndex index = 0; index < diallers_.size(); ++index) {
    if (!params_.paths[index].cut) diallers_[index]->on_fault_healed();
  }
}

void PathManager::on_path_update(PathUpdate update) {
  if (update.path >= params_.paths.size()) return;
  path_updates_[update.path] = std::move(update.params);
  owner_.schedule_maintenance();
}

// An update from the leader is a new offer, and one from the follower is the answer to it.
void PathManager::apply_path_updates() {
  for (const auto& [index, update] : std::exchange(path_updates_, {})) {
    if (leads_) {
      diallers_[index]->on_answer(update);
      continue;
    }
    const PathParams answer = answer_path(resources_, listen_ports_, params_, update,
                                          Offer::kRepeated, params_.paths[index]);
    route_session(params_);
    session_.send_note(PathUpdate{static_cast<std::uint8_t>(index), answer}.encode());
  }
}

transport::ConnectReply PathManager::on_request(const SessionRequest& request, ByteView bytes,
                                                TransportKind transport) {
  if (!same_bytes(bytes, request.encode(params_.secret))) return refusal(Reply::kWrongProof);
  if (request.kind == RequestKind::kAsk) return {false, request.yes(params_.secret)};
  if (leads_ || request.path >= params_.paths.size()) return refusal(Reply::kMalformed);
  Path& path = params_.paths[request.path];
  if (!path.possible() || path.transport != transport) return refusal(Reply::kMalformed);
  if (request.generation <= path.generation) return refusal(Reply::kStale);
  if (path.cut || session_.links_fencing() >= kLinksFencingMax) return refusal(Reply::kBusy);
  transport::ConnectReply reply{true, request.yes(params_.secret)};
  // Recorded last, so that the same dial can be repeated if building the reply runs out of memory.
  path.generation = request.generation;
  return reply;
}

void PathManager::on_join(const SessionRequest& request, std::unique_ptr<transport::Link> link,
                          const AddressPair& ends) {
  Path& path = params_.paths[request.path];
  if (request.generation != path.generation) return;  // A newer dial has been accepted since.
  path.last_pair = ends;
  // The leader may have got through to an earlier choice than the latest.
  if (path.is_found_standby) path.spec.interface = interface_with(ends.local);
  add_link(request.path, std::move(link));
}

void PathManager::on_peer_status(LivenessQuery::PeerStatus status) {
  using Status = LivenessQuery::PeerStatus;
  if (status == Status::kAlive) {
    session_.on_peer_alive();
  } else if (status == Status::kPaused || status == Status::kSilent) {
    session_.on_host_checked(status == Status::kPaused);
  } else if (status == Status::kRestarted) {
    session_.end({Errc::kPeerLost, "the peer has restarted, or has dropped the connection"});
  } else if (!has_links()) {  // While a link is up, the refusal may come from a firewall.
    session_.end({Errc::kPeerLost, "the peer has died: every address of it refuses"});
  }
}

bool PathManager::has_links() const {
  for (PathIndex index = 0; index < params_.paths.size(); ++index) {
    if (session_.has_link(index)) return true;
  }
  return false;
}

}  // namespace dts::runtime
