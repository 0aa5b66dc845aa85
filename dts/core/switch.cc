// The switch protocol: SUSPECT, SWITCH, END and RESUME. docs/protocol.md walks through it.
// The on_ functions run inside a path's poll, so they only take note; supervise() acts.
#include <algorithm>
#include <string>
#include <utility>

#include "dts/core/session.h"

namespace dts::core {
namespace {

constexpr Duration kDrainMin = std::chrono::milliseconds(100);

}  // namespace

ProtocolError Session::on_control(SessionLink& link, ByteView header) {
  const auto with = [&]<typename Frame>(Frame frame, auto handle) -> ProtocolError {
    return decode(header, frame) ? handle(frame) : "a control frame that is too short";
  };
  const FrameType type = type_of(header);
  if (type == FrameType::kBye) return with(ByeFrame{}, [&](auto& f) { return on_bye(f); });
  if (link.state != SessionLink::State::kUp || link.failure || ending()) return nullptr;
  switch (type) {
    case FrameType::kPing:
      return with(PingFrame{}, [&](auto& f) { return on_ping(link, f); });
    case FrameType::kMark:
      return with(MarkFrame{}, [&](auto& f) {
        link.pending.marked = true;
        link.pending.full_size = f.full_size != 0;
        return nullptr;
      });
    case FrameType::kRevoked:
      return with(RevokedFrame{}, [&](auto& f) {
        data_plane_.forget_key(f.region);
        return nullptr;
      });
    case FrameType::kMarked:
      selector_->on_round(link.index, now_, now_ - link.mark_sent_at);
      return nullptr;
    case FrameType::kWish:
      return with(WishFrame{}, [&](auto& f) { return on_wish(f); });
    case FrameType::kPong:
      return with(PongFrame{}, [&](auto& f) {
        detector_->on_pong(link.index, now_, f.vouches != 0);
        data_plane_.queue().on_writes_proven(link.ping_proves);
        return nullptr;
      });
    case FrameType::kSuspect:
      return with(SuspectFrame{}, [&](auto& f) { return on_suspect(link, f); });
    case FrameType::kSwitch:
      return with(SwitchFrame{}, [&](auto& f) { return on_switch(link, f); });
    case FrameType::kResume:
      return with(ResumeFrame{}, [&](auto& f) { return on_resume(link, f); });
    case FrameType::kEnd:
      link.peer_ended = true;
      link.receiving = false;
      return nullptr;
    default:
      return nullptr;  // Filler, or a later version's, which must be safe to ignore.
  }
}

ProtocolError Session::on_suspect(SessionLink& link, const SuspectFrame& frame) {
  if (!setup_.leads) return "SUSPECT, which only a follower may";
  if (frame.epoch != epoch_ || epoch_ == 0) return nullptr;
  if (frame.cause == Cause::kAccessError && phase_ == Phase::kRunning &&
      active_->caps.dials_quickly) {
    access_error_ = true;
    if (!active_->failure) active_->failure = Error{Errc::kAccessDenied, "an access was refused"};
  }
  // The path that a refused access has ended comes back sooner than a switch and a failback.
  const bool redials = access_error_ && active_ == last_data_link_ && active_ != nullptr &&
                       active_->caps.dials_quickly;
  if (redials || now_ < redial_until_) return nullptr;
  SessionLink* next = clean_link(frame.prefer);
  if (next == nullptr) next = clean_link(link.index);
  if (next == nullptr) return nullptr;
  if (active_ != nullptr && !active_->failure) {
    active_->failure =
        Error{Errc::kUnreachable, frame.cause == Cause::kSilence ? "the peer gets no answer on it"
                                                                 : "it failed at the peer"};
  }
  lead(*next, frame.cause, false);
  return nullptr;
}

ProtocolError Session::on_switch(SessionLink& link, const SwitchFrame& frame) {
  if (setup_.leads) return "SWITCH, which only the leader may";
  if (frame.epoch <= epoch_) return nullptr;
  if (link.used && !(&link == draining_ && link.peer_ended)) return "SWITCH on a path in use";
  // A drain needs both ends to have been running in the epoch just before.
  const bool planned = frame.planned != 0 && frame.epoch == epoch_ + 1 && phase_ == Phase::kRunning;
  enter_epoch(frame.epoch, link, frame.cause, planned);
  return nullptr;
}

ProtocolError Session::on_resume(SessionLink& link, const ResumeFrame& frame) {
  if (frame.epoch < epoch_) return nullptr;
  if (frame.epoch > epoch_ || &link != active_ || peer_resume_) return "RESUME out of turn";
  if (frame.cause == Cause::kAccessError) cause_ = frame.cause;
  peer_resume_ = frame;
  return go_live();
}

ProtocolError Session::on_bye(const ByeFrame& frame) {
  if (phase_ > Phase::kEnding) return nullptr;
  data_plane_.on_bye(frame);
  if (ending()) return nullptr;
  end(frame.status == Errc::kAborted || frame.status == Errc::kOk
          ? Error{Errc::kPeerLost, "the peer aborted the connection"}
          : Error{Errc::kPeerLost,
                  "the peer ended the connection: " + std::string(to_string(frame.status))});
  goodbye_ = Goodbye::kHeard;
  return nullptr;
}

SessionLink* Session::clean_link(PathIndex path) const {
  SessionLink* link = path < links_.size() ? links_[path].get() : nullptr;
  return link != nullptr && !link->used && !link->failure ? link : nullptr;
}

void Session::start(PathIndex path) {
  if (SessionLink* link = clean_link(path); link != nullptr && !ending())
    lead(*link, Cause::kStart, false);
}

bool Session::move_to(PathIndex path, Cause cause) {
  SessionLink* link = clean_link(path);
  if (!setup_.leads || phase_ != Phase::kRunning || link == nullptr) return false;
  lead(*link, cause, true);
  return true;
}

// The health policy repeats its verdict, so a follower's SUSPECT is repeated too.
void Session::leave_active(PathIndex prefer, Cause cause) {
  if (epoch_ == 0) return;
  if (!setup_.leads) {
    for (const auto& link : links_) {
      if (link && link.get() != active_) {
        link->pending.suspect = SuspectFrame{epoch_, cause, static_cast<std::uint8_t>(prefer)};
      }
    }
    return;
  }
  if (now_ < redial_until_) {
    if (clean_link(redial_path_) == nullptr) return;
    prefer = redial_path_;
  }
  SessionLink* next = clean_link(prefer);
  for (PathIndex path = 0; next == nullptr && path < links_.size(); ++path) next = clean_link(path);
  if (next == nullptr) return;
  if (active_ != nullptr && !active_->failure) {
    const auto silence = detector_->silence(active_->index, now_);
    active_->failure =
        Error{Errc::kUnreachable,
              "no answer for " + std::to_string(silence / std::chrono::milliseconds(1)) + " ms"};
  }
  lead(*next, cause, false);
}

void Session::note_leaving() {
  if (phase_ != Phase::kRunning) return;
  timeline_ = {now_ - detector_->silence(active_->index, now_), now_};
}

void Session::lead(SessionLink& link, Cause cause, bool planned) {
  enter_epoch(epoch_ + 1, link, cause, planned);
  link.pending.announce_switch = SwitchFrame{epoch_, cause, static_cast<std::uint8_t>(planned)};
}

void Session::enter_epoch(std::uint64_t epoch, SessionLink& link, Cause cause, bool planned) {
  note_leaving();
  draining_ = planned ? active_ : nullptr;
  drain_until_ = kNever;
  if (draining_ != nullptr) {
    draining_->pending.end = true;
    // Replaying what a congested path holds is quicker than waiting for it.
    drain_until_ =
        now_ +
        std::max(kDrainMin, cause == Cause::kCongestion ? Duration() : 8 * detector_->timeout());
  }
  for (const auto& other : links_) {
    if (!other) continue;
    other->pending.suspect.reset();
    if (other->used && other.get() != &link && other.get() != draining_ && !other->failure) {
      other->failure =
          Error{Errc::kUnreachable, cause == Cause::kSilence ? "the peer gets no answer on it"
                                                             : "the peer has left it"};
    }
  }
  redial_until_ = {};
  link.used = true;
  link.peer_ended = false;
  active_ = &link;
  epoch_ = epoch;
  cause_ = cause;
  phase_ = Phase::kSwitching;
  own_resume_ = OwnResume::kFencing;
  peer_resume_.reset();
  busy_since_ = now_;
  detector_->on_active(link.index, now_);
  schedule_check();
}

// A link needs no fence once neither end has anything more under way on it.
void Session::drain() {
  if (draining_ == nullptr) return;
  draining_->send_pending(now_);
  if (draining_->peer_ended && !draining_->pending.end && data_plane_.transfers().idle()) {
    draining_->used = false;
    draining_->live_epoch = 0;
    draining_ = nullptr;
    drain_until_ = kNever;
  } else if (now_ >= drain_until_) {
    drop(*draining_, {Errc::kTimedOut, "it did not drain in time"});
  }
}

void Session::send_resume() {
  if (phase_ != Phase::kSwitching || own_resume_ == OwnResume::kSent) return;
  if (own_resume_ == OwnResume::kFencing) {
    // Until then a late packet could still land, and `received` could still grow.
    const bool fenced = std::ranges::none_of(fencing_, [](const auto& link) { return link->used; });
    if (!fenced || draining_ != nullptr || !data_plane_.transfers().idle()) return;
    timeline_.fenced_at = now_;
    data_plane_.rewind();
    own_resume_ = OwnResume::kSendingResults;
  }
  if (!active_->send_pending(now_)) return;
  if (access_error_) cause_ = Cause::kAccessError;
  transport::Link& path = *active_->wire;
  if (data_plane_.send_results(path, active_->caps) &&
      send_frame(path, ResumeFrame{epoch_, cause_, data_plane_.ack(), lossy_epoch_})) {
    own_resume_ = OwnResume::kSent;
  }
  path.flush();
  on_protocol_error(go_live());
}

ProtocolError Session::go_live() {
  if (own_resume_ != OwnResume::kSent || !peer_resume_) return nullptr;
  ReplayQueue& queue = data_plane_.queue();
  const bool lossy = live_epoch_ != 0 && peer_resume_->lossy_epoch >= live_epoch_;
  const bool intact = !lossy || queue.distrust_puts(peer_resume_->ack.received);
  if (const ProtocolError violation = data_plane_.resume(peer_resume_->ack)) return violation;
  if (!intact) {
    end({Errc::kPathFailed,
         "the peer's device failed, and may have lost writes that had completed"});
    return nullptr;
  }
  queue.on_writes_proven(queue.last_completed_write());
  events_.queue().room_for(1);  // The owner must not take the application for told when it is not.
  phase_ = Phase::kRunning;
  active_->receiving = true;
  last_data_link_ = active_;
  access_error_ = false;
  active_->live_epoch = live_epoch_ = epoch_;
  // A refused access that left the traffic on its path is no news to the application.
  const bool same_path = std::exchange(live_path_, active_->index) == active_->index;
  const bool news = std::exchange(suspended_, false) || !same_path || cause_ != Cause::kAccessError;
  busy_since_ = kNever;
  selector_->on_running(active_->index, cause_, now_);
  owner_.on_running(active_->index, cause_);
  if (!std::exchange(connected_, true)) {
    events_.emit(Event::Kind::kConnected, Errc::kOk, setup_.connected_id);
  } else if (news) {
    events_.emit(Event::Kind::kPathChanged);
  }
  return nullptr;
}

}  // namespace dts::core
