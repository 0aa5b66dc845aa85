#include "dts/core/switch_protocol.h"

#include <algorithm>
#include <string>
#include <utility>

namespace dts::core {
namespace {

constexpr Duration kDrainMin = std::chrono::milliseconds(100);
constexpr Duration kRedialWait = std::chrono::milliseconds(250);

constexpr const char* kPeerHearsNothing = "the peer gets no answer on it";

}  // namespace

void SwitchProtocol::start(PathIndex path) {
  SessionLink* link = links_.find_clean(path);
  if (link != nullptr && state_ != State::kStopped) lead(*link, Cause::kStart, false);
}

bool SwitchProtocol::move_to(PathIndex path, Cause cause) {
  SessionLink* link = links_.find_clean(path);
  if (!leads_ || !running() || link == nullptr) return false;
  lead(*link, cause, true);
  return true;
}

// The failure detector asks for this until the switch begins, so a follower's SUSPECT is repeated.
void SwitchProtocol::fail_over(PathIndex prefer) {
  if (epoch_ == 0) return;
  SessionLink* const active = links_.active();
  const Cause cause = active != nullptr ? Cause::kSilence : cause_;
  if (!leads_) {
    return links_.for_each([&](SessionLink& link) {
      if (&link == active) return;
      link.pending.suspect = SuspectFrame{epoch_, cause, static_cast<std::uint8_t>(prefer)};
    });
  }
  if (now_ < redial_until_) {
    if (links_.find_clean(redial_path_) == nullptr) return;
    prefer = redial_path_;
  }
  SessionLink* next = links_.find_clean(prefer);
  for (PathIndex path = 0; next == nullptr && path < links_.path_count(); ++path) {
    next = links_.find_clean(path);
  }
  if (next == nullptr) return;
  if (active != nullptr && !active->failure) {
    const auto silence_ms = owner_.silence(active->index) / std::chrono::milliseconds(1);
    active->failure =
        Error{Errc::kUnreachable, "no answer for " + std::to_string(silence_ms) + " ms"};
  }
  lead(*next, cause, false);
}

ProtocolError SwitchProtocol::on_suspect(SessionLink& link, const SuspectFrame& frame) {
  if (!leads_) return "SUSPECT, which only a follower may";
  if (frame.epoch != epoch_ || epoch_ == 0) return nullptr;
  SessionLink* const active = links_.active();
  const bool dials_quickly = active != nullptr && active->caps.dials_quickly;
  if (frame.cause == Cause::kAccessError && running() && dials_quickly) {
    access_error_ = true;
    active->mark_failed(Errc::kAccessDenied, "an access was refused");
  }
  const bool redials = access_error_ && active == links_.last_data_link() && dials_quickly;
  if (redials || now_ < redial_until_) return nullptr;
  SessionLink* next = links_.find_clean(frame.prefer);
  if (next == nullptr) next = links_.find_clean(link.index);
  if (next == nullptr) return nullptr;
  if (active != nullptr) {
    active->mark_failed(Errc::kUnreachable, frame.cause == Cause::kSilence
                                                ? kPeerHearsNothing
                                                : "it failed at the peer");
  }
  lead(*next, frame.cause, false);
  return nullptr;
}

ProtocolError SwitchProtocol::on_switch(SessionLink& link, const SwitchFrame& frame) {
  if (leads_) return "SWITCH, which only the leader may";
  if (frame.epoch <= epoch_) return nullptr;
  if (link.used && !(&link == draining_ && link.peer_ended)) return "SWITCH on a path in use";
  // A drain needs both ends to have been running in the epoch just before.
  const bool planned = frame.planned != 0 && frame.epoch == epoch_ + 1 && running();
  enter_epoch(frame.epoch, link, frame.cause, planned);
  return nullptr;
}

ProtocolError SwitchProtocol::on_resume(SessionLink& link, const ResumeFrame& frame) {
  if (frame.epoch < epoch_) return nullptr;
  if (frame.epoch > epoch_ || &link != links_.active() || peer_resume_) return "RESUME out of turn";
  if (frame.cause == Cause::kAccessError) cause_ = frame.cause;
  peer_resume_ = frame;
  return resume_if_agreed();
}

void SwitchProtocol::on_failed(const SessionLink& link, Errc code) {
  if (&link != links_.last_data_link()) return;
  if (code == Errc::kRemoteAccess) data_plane_.inflight().on_access_error();
  access_error_ |= code == Errc::kRemoteAccess || code == Errc::kAccessDenied;
}

void SwitchProtocol::on_dropped(const SessionLink& link, Errc code) {
  if (&link == draining_) stop_draining();
  if (&link != links_.active() || state_ == State::kStopped) return;
  note_leaving();
  state_ = State::kWaiting;
  cause_ = access_error_                ? Cause::kAccessError
           : code == Errc::kUnreachable ? Cause::kSilence
                                        : Cause::kError;
  const bool waits = link.caps.dials_quickly || links_.path_count() == 1;
  if (access_error_ && &link == links_.last_data_link() && waits) {
    redial_path_ = link.index;
    redial_until_ = now_ + kRedialWait;
  }
}

void SwitchProtocol::on_fenced(const SessionLink& link) {
  if (link.wire->may_have_lost_puts()) lossy_epoch_ = std::max(lossy_epoch_, link.live_epoch);
}

void SwitchProtocol::note_leaving() {
  if (!running()) return;
  const TimePoint heard_at = now_ - owner_.silence(links_.active()->index);
  timeline_ = {.heard_at = heard_at,
               .left_at = now_,
               .waiting_since = std::min(std::max(owner_.waiting_since(), heard_at), now_)};
}

void SwitchProtocol::lead(SessionLink& link, Cause cause, bool planned) {
  enter_epoch(epoch_ + 1, link, cause, planned);
  link.pending.announce_switch = SwitchFrame{epoch_, cause, static_cast<std::uint8_t>(planned)};
}

void SwitchProtocol::enter_epoch(std::uint64_t epoch, SessionLink& link, Cause cause,
                                 bool planned) {
  note_leaving();
  stop_draining();
  if (planned) {
    draining_ = links_.active();
    draining_->pending.end = true;
    // Replaying what a congested link holds is quicker than waiting for it to drain.
    const Duration wait = cause == Cause::kCongestion ? Duration() : 8 * owner_.detection_timeout();
    drain_until_ = now_ + std::max(kDrainMin, wait);
  }
  // Every link that an earlier epoch named must be fenced, whether or not data flowed on it here.
  links_.for_each([&](SessionLink& other) {
    other.pending.suspect.reset();
    if (other.used && &other != &link && &other != draining_) {
      other.mark_failed(Errc::kUnreachable,
                        cause == Cause::kSilence ? kPeerHearsNothing : "the peer has left it");
    }
  });
  redial_until_ = {};
  link.used = true;
  link.peer_ended = false;
  links_.set_active(link);
  epoch_ = epoch;
  cause_ = cause;
  state_ = State::kFencing;
  peer_resume_.reset();
  owner_.on_epoch(link.index);
}

// A link needs no fence once neither end has anything more under way on it.
SessionLink* SwitchProtocol::drain() {
  if (draining_ == nullptr) return nullptr;
  draining_->send_pending(now_);
  if (draining_->peer_ended && !draining_->pending.end && data_plane_.inflight().idle()) {
    draining_->used = false;
    draining_->live_epoch = 0;
    stop_draining();
  }
  return now_ >= drain_until_ ? draining_ : nullptr;
}

void SwitchProtocol::stop_draining() {
  draining_ = nullptr;
  drain_until_ = kNever;
}

ProtocolError SwitchProtocol::send_resume() {
  if (state_ == State::kFencing) {
    // Until then a late packet could still land, and `received` could still grow.
    const bool fenced = !links_.is_fencing_used_link();
    if (!fenced || draining_ != nullptr || !data_plane_.inflight().idle()) return nullptr;
    timeline_.fenced_at = now_;
    data_plane_.rewind();
    state_ = State::kSendingResults;
  }
  if (state_ != State::kSendingResults ||
      !links_.active()->send_pending(now_, SessionLink::Flush::kByCaller)) {
    return nullptr;
  }
  if (access_error_) cause_ = Cause::kAccessError;
  transport::Link& link = *links_.active()->wire;
  if (data_plane_.send_results(link, links_.active()->caps) &&
      send_frame(link, ResumeFrame{epoch_, cause_, data_plane_.ack(), lossy_epoch_})) {
    state_ = State::kAwaitingResume;
  }
  link.flush();
  return resume_if_agreed();
}

// Replay starts here, once both ends have sent RESUME: the data plane goes back to the oldest
// operation that the peer's RESUME does not cover.
ProtocolError SwitchProtocol::resume_if_agreed() {
  if (state_ != State::kAwaitingResume || !peer_resume_) return nullptr;
  ReplayQueue& queue = data_plane_.queue();
  const bool lossy = live_epoch_ != 0 && peer_resume_->lossy_epoch >= live_epoch_;
  const bool intact = !lossy || queue.distrust_puts(peer_resume_->ack.received);
  if (const ProtocolError violation = data_plane_.resume(peer_resume_->ack)) return violation;
  if (!intact) {
    owner_.on_writes_lost();
    return nullptr;
  }
  queue.on_writes_proven(queue.last_completed_write());
  SessionLink& link = *links_.active();
  state_ = State::kRunning;
  link.receiving = true;
  link.live_epoch = live_epoch_ = epoch_;
  links_.start_data_on_active();
  data_plane_.set_link(*link.wire, link.caps);
  access_error_ = false;
  const bool same_path = std::exchange(live_path_, link.index) == link.index;
  owner_.on_resumed(cause_, !same_path || cause_ != Cause::kAccessError);
  return nullptr;
}

}  // namespace dts::core
