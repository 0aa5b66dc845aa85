#include "dts/worker/connection.h"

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
      .health = {config.detect_floor, config.heartbeat, config.session_timeout,
                 config.pause_timeout != Duration() ? config.pause_timeout : kForever},
      .leads = leads,
      .connected_id = listener,
      .hold_down = {config.hold_down, config.hold_down_max},
      .seed = random_u64()};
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
      start_limit_(hub.site.now(), hub.site.config().connect_timeout),
      review_timer_(hub.site.reactor(), [this] { needs_tending(); }) {
  review_timer_.arm(start_limit_.next_look());
}

Connection::~Connection() {
  hub_.onlooker.on_gone(*this);
  hub_.regions.forget(id_);
  set_on_socket(false);
  if (session_id_) hub_.sessions.erase(*session_id_);
}

Opening& Connection::open() {
  opening_ =
      std::make_unique<Opening>(hub_.site, hub_.doors, std::bind_front(&Connection::begin, this),
                                [this] { needs_tending(); });
  return *opening_;
}

void Connection::begin(Result<Agreement> agreement,
                       std::unique_ptr<transport::Path> meeting_link) try {
  if (!agreement) return session_.end(agreement.error());
  // The caller is inside the socket's own poll, so even an unwanted one must outlive this call.
  if (session_.ending()) return opening_->discard(std::move(meeting_link));
  agreement_ = std::move(*agreement);
  session_id_ = session_id(agreement_.secret, leads_);
  hub_.sessions[*session_id_] = this;
  session_.meet(agreement_.peer_limits,
                membership_.emplace(hub_.neighbourhoods, agreement_, session_).commons());
  if (const auto path = agreement_.meeting_route) {
    Route& route = agreement_.routes[*path];
    route.linked = leads_ ? route.pairs.front() : AddressPair{agreement_.local, agreement_.peer};
    on_dialled(*path, std::move(meeting_link));
  }
  check_peer_door();
  met_at_ = hub_.site.now();

  const Config& config = hub_.site.config();
  if (!leads_) {
    // The leader may wait for its first choice, by settings of its own.
    start_limit_ = {met_at_, config.connect_timeout + config.session_timeout};
    return;
  }
  settle_at_ = met_at_ + std::min(config.first_path_wait, start_limit_.left() / 2);
  diallers_.resize(agreement_.routes.size());
  for (PathIndex path = 0; path < diallers_.size(); ++path) {
    diallers_[path] =
        std::make_unique<Dialler>(hub_.site, agreement_, session_, path,
                                  [this, path](auto link) { on_dialled(path, std::move(link)); });
  }
} catch (const std::bad_alloc&) {
  // No path of a session that has not met its peer can be asked about.
  if (session_.phase() == Phase::kMeeting) agreement_.routes.clear();
  diallers_.clear();
  session_.starve();
  if (opening_) opening_->discard(std::move(meeting_link));
}

void Connection::check_peer_door() {
  const bool has_answered = opening_ && opening_->has_dialled();
  if (has_answered || agreement_.peer_door.empty()) return;
  const Claim ask{TicketKind::kAsk, session_id(agreement_.secret, !leads_), 0, random_u64()};
  door_check_ =
      hub_.port_checks.share(hub_.site, agreement_.peer_door, ask.encode(agreement_.secret));
}

void Connection::wake() {
  if (!std::exchange(queued_, true)) hub_.ready.push_back(this);
}

void Connection::needs_tending() {
  needs_tending_ = true;
  wake();
}

void Connection::run() {
  queued_ = false;
  if (closed_) return;
  const bool supervised = session_.run();
  // Data moves the deadline too often to put the timer back each time.
  if (supervised || session_.deadline() < timer_.due()) timer_.arm(session_.deadline());
  if (supervised || std::exchange(needs_tending_, false)) [[unlikely]]
    tend();
}

void Connection::abort(const char* why) {
  if (!if_memory_allows([&] { session_.end({Errc::kAborted, why}); })) {
    session_.end({Errc::kAborted, "aborted"});
  }
}

void Connection::linger(Duration limit, bool will_close) {
  if (helm_) helm_->stop_asking();
  if (!linger_) linger_.emplace(hub_.site.now(), limit, will_close);
  session_.begin_closing();
  needs_tending();
}

void Connection::mark_linger_awaited() {
  if (!linger_) return;
  linger_->mark_awaited();
  needs_tending();
}

void Connection::abandon(Duration limit) {
  const bool will_close = session_.can_close_without_buffers();
  if (!linger_ && !will_close && session_.count_unconfirmed() == 0) {
    abort("its worker was destroyed");
  }
  // It says goodbye before a link that holds buffers is destroyed.
  if (session_.ending()) session_.run();
  if (session_.error().code != Errc::kAborted) linger(limit, will_close);
  mark_linger_awaited();
  needs_tending();
  if (!if_memory_allows([this] { session_.release_buffers(); })) session_.starve();
}

void Connection::tend() try {
  review_timer_.cancel();
  if (linger_) {
    linger_->review(session_, hub_.site.now());
    review_timer_.arm(linger_->next_review(hub_.site.now()));
    needs_tending_ = true;  // Every acknowledgement may be the last that it waits for.
  }
  if (!history_.path() && !session_.ending()) review_start();
  if (opening_ && opening_->over()) {
    agreement_.peer = opening_->peer();
    opening_.reset();
  }
  if (trial_) attend_trial();
  if (session_.ending()) return on_ending();
  if (session_.phase() == Phase::kMeeting) return;

  // Not before the start, when a failed allocation in these would end the connection.
  if (history_.path()) {
    if (protection_.refresh(hub_.nics, agreement_, session_, hub_.site.now())) tell_ = Tell::kNews;
    if (alarms_.review(agreement_, session_, protection_, hub_.site.now())) tell_ = Tell::kNews;
    review_by(alarms_.next_review());
  }
  if (tell_ != Tell::kNothing) {
    hub_.onlooker.on_tended(*this, std::exchange(tell_, Tell::kNothing) == Tell::kNews);
  }
  take_notes();
  if (has_links() && !session_.suspended()) {
    inquiry_.reset();
  } else if (!inquiry_) {
    inquiry_ = std::make_unique<Inquiry>(hub_.site, agreement_, leads_, door_check_,
                                         [this](auto finding) { on_finding(finding); });
  }
  if (leads_ && session_.epoch() == 0) try_to_start();
} catch (const std::bad_alloc&) {
  if (!history_.path() && !session_.ending()) return session_.starve();
  // Once it has started, all of this can wait.
  needs_tending_ = true;
  timer_.arm(std::min(timer_.due(), hub_.site.now() + kMemoryWait));
}

void Connection::on_ending() {
  diallers_.clear();
  inquiry_.reset();
  if (session_id_) hub_.sessions.erase(*std::exchange(session_id_, std::nullopt));
  if (session_.phase() != Phase::kClosed) return;
  closed_ = true;
  hub_.onlooker.on_gone(*this);
  set_on_socket(false);
  // The application never heard of it, so it does not hear of its end either.
  if (from_listener_ && !history_.path()) hub_.events.pop_back();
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

void Connection::on_note(Bytes bytes) {
  if (auto note = PathNote::decode(bytes); note && note->path < agreement_.routes.size()) {
    notes_[note->path] = std::move(note->terms);
    needs_tending();
  } else if (const auto sharing = SharingNote::decode(bytes)) {
    protection_.on_note(*sharing);
    needs_tending();
  }
}

void Connection::take_notes() {
  for (const auto& [path, terms] : std::exchange(notes_, {})) {
    if (leads_) {
      diallers_[path]->on_answer(terms);
      continue;
    }
    const PathTerms answer = answer_path(hub_.site, hub_.doors, agreement_, terms, Offer::kRepeated,
                                         agreement_.routes[path]);
    session_.send_note(PathNote{static_cast<std::uint8_t>(path), answer}.encode());
  }
}

void Connection::try_to_start() {
  const TimePoint now = hub_.site.now();
  bool hopeful = false;
  for (PathIndex path = 0; path < diallers_.size(); ++path) {
    const Route& route = agreement_.routes[path];
    if (!may_start_on(agreement_, route)) continue;
    if (session_.has_link(path)) return session_.start(path);
    if (diallers_[path]->has_failed()) continue;
    const Address& host = route.pairs.front().remote;
    const bool was_dead = peer_cache::is_unreachable(host, route.transport, now) ||
                          peer_cache::is_unreachable(host, TransportKind::kTcp, now);
    const TimePoint until = was_dead ? std::min(settle_at_, met_at_ + kDeadPathWait) : settle_at_;
    if (now < until) return review_by(until);
    if (until > met_at_ + kDeadPathWait)
      peer_cache::note_reachable(host, route.transport, false, now);
    hopeful = true;
  }
  if (!hopeful) session_.end(no_path_error(agreement_));
}

void Connection::review_start() {
  if (!start_limit_.has_run_out(hub_.site.now())) return review_by(start_limit_.next_look());
  if (leads_ && session_.phase() == Phase::kWaiting) return session_.end(no_path_error(agreement_));
  session_.end(
      {Errc::kTimedOut, "no answer from " + info().peer.to_string() + " within connect_timeout"});
}

void Connection::on_dialled(PathIndex path, std::unique_ptr<transport::Path>&& link) {
  if (link) {
    session_.join(path, std::move(link));
    protection_.on_links_changed();
    Route& route = agreement_.routes[path];
    peer_cache::note_reachable(route.linked.remote, route.transport, true, hub_.site.now());
    route.problem = {Errc::kClosed, "the connection has ended"};
    if (connected()) log::info("{}: {} is up", agreement_.peer.to_string(), route.name);
    if (trial_) trial_->observe();
    tell_ = Tell::kNews;
  }
  needs_tending();
}

void Connection::on_finding(Inquiry::Finding finding) {
  if (finding == Inquiry::Finding::kAlive) {
    session_.on_witness();
  } else if (finding == Inquiry::Finding::kPaused || finding == Inquiry::Finding::kSilent) {
    session_.on_host_checked(finding == Inquiry::Finding::kPaused);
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
  tell_ = Tell::kNews;
  if (path < diallers_.size()) diallers_[path]->on_link_down();
  if (membership_ && why.code == Errc::kUnreachable) {
    membership_->alert(path, hub_.site.now());
    const Route& route = agreement_.routes[path];
    peer_cache::note_reachable(route.linked.remote, route.transport, false, hub_.site.now());
  }
  if_memory_allows([&] {
    Route& route = agreement_.routes[path];
    log::info("{}: {} is down: {}", agreement_.peer.to_string(), route.name, why.message);
    route.problem = why;
    history_.on_link_down(path, why);
  });
}

void Connection::on_running(PathIndex path, core::Cause cause) {
  history_.on_running(agreement_, path, cause, session_.timeline(), hub_.site.now());
  protection_.on_links_changed();
  tell_ = Tell::kNews;
  needs_tending();
  set_on_socket(!session_.active()->traits.polled);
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
  if (route.cut || session_.links_fencing() >= kLinksFencingMax) return refusal(Reply::kBusy);
  transport::Answer answer{true, claim.yes(agreement_.secret)};
  // Last, so that a dial that found no memory can be repeated.
  route.generation = claim.generation;
  return answer;
}

void Connection::on_join(const Claim& claim, std::unique_ptr<transport::Path> link,
                         const AddressPair& ends) {
  if (claim.generation != agreement_.routes[claim.path].generation) return;
  agreement_.routes[claim.path].linked = ends;
  on_dialled(claim.path, std::move(link));
}

Result<Helm*> Connection::take_helm() {
  if (!connected()) {
    return Error{Errc::kInvalidArgument,
                 "a path can be chosen only while the connection is connected"};
  }
  if (!helm_) {
    helm_ = std::make_unique<Helm>(hub_.site.reactor(), session_, agreement_.routes,
                                   [this] { return info(); });
  }
  tell_ = Tell::kNews;
  return helm_.get();
}

void Connection::begin_trial(control::Subject subject, control::Sample& tally) {
  const auto on_change = [this] {
    for (PathIndex path = 0; path < diallers_.size(); ++path) {
      if (!agreement_.routes[path].cut) diallers_[path]->on_mended();
    }
    tell_ = Tell::kNews;
    needs_tending();
  };
  trial_ = std::make_unique<Trial>(hub_.site.reactor(), session_, agreement_.routes, history_,
                                   subject, tally, on_change);
  session_.shut_express(true);
  needs_tending();
}

// Asking to be tended after every run lets a connection with no trial pay nothing for this.
void Connection::attend_trial() {
  trial_->observe();
  if (trial_->is_over()) {
    session_.shut_express(false);
    return trial_.reset();
  }
  needs_tending_ = true;
}

ConnectionInfo Connection::info() const {
  ConnectionInfo info = history_.describe(agreement_, session_);
  info.is_protected = protection_.holds(session_);
  if (opening_) info.peer = opening_->peer();
  return info;
}

}  // namespace dts::runtime
