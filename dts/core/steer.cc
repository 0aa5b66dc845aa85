// Connects a session to the steering policy, and says how the session is doing.
#include <algorithm>

#include "dts/core/session.h"

namespace dts::core {
namespace {

// A busy peer pings more often than this.
constexpr Duration kPeerBusyFor = std::chrono::milliseconds(150);

}  // namespace

void Session::set_preference(const policy::PathPreference& preference) {
  if (ending() || phase_ == Phase::kHandshake) return;
  if (setup_.leads) {
    selector_->set_preference(preference);
  } else {
    preference_ = {preference_.serial + 1, preference};
    for (const auto& link : links_) {
      if (link) link->pending.preference = preference_;
    }
  }
  schedule_check();
}

// The follower sends it on every link, so copies arrive late and out of order.
ProtocolError Session::on_wish(const WishFrame& frame) {
  if (!setup_.leads) return "WISH, which only a follower may";
  if (frame.serial > preference_.serial) {
    preference_ = frame;
    selector_->set_preference(frame.preference);
  }
  return nullptr;
}

// This end never sees the peer's direct transfers, so the peer's pings tell of them.
ProtocolError Session::on_ping(SessionLink& link, const PingFrame& frame) {
  link.pending.pong = PongFrame{static_cast<std::uint8_t>(detector_->vouches(now_))};
  peer_direct_bytes_ = std::max(peer_direct_bytes_, frame.direct_bytes);
  if (frame.busy != 0) peer_busy_until_ = now_ + kPeerBusyFor;
  return nullptr;
}

void Session::steer(const policy::Load& load, std::uint64_t nic_congestion_events) {
  const policy::SelectorActions actions = selector_->tick(
      now_,
      {load.busy || load.peer_busy, bytes_moved(), detector_->delay(now_), nic_congestion_events});
  deadline_ = std::min(deadline_, actions.next);
  data_plane_.pause(actions.pause);
  for (const auto& link : links_) {
    if (!link) continue;
    if (const auto bytes = actions.rounds[link->index]) {
      link->pending.fill_bytes = *bytes;
      link->pending.full_size = actions.full_size[link->index];
      link->pending.mark = MarkFrame{static_cast<std::uint8_t>(link->pending.full_size)};
    }
    if (actions.redial[link->index]) {
      link->failure = Error{Errc::kPathFailed, "it is being dialled again, for a fresh route"};
    }
  }
  if (actions.move) move_to(actions.move->to, actions.move->cause);
}

void Session::check(PathIndex path) {
  if (ending() || !has_link(path)) return;
  detector_->ask_soon(path);
  schedule_check();
}

void Session::send_note(ByteView note) {
  if (active_ == nullptr) return;
  active_->pending.notes.resize(std::min(active_->pending.notes.size(), 2 * links_.size()));
  active_->pending.notes.emplace_back(note.begin(), note.end());
  schedule_check();
}

bool Session::has_ready_standby(PathIndex path) const {
  return active_ != nullptr && has_link(path) && path != active_->index &&
         detector_->ready(path, now_);
}

Condition Session::condition() const {
  if (ending()) {
    return error_.code == Errc::kPeerLost   ? Condition::kDeadPeer
           : error_.code == Errc::kTimedOut ? Condition::kUnreachable
                                            : Condition::kHealthy;
  }
  if (phase_ == Phase::kHandshake) return Condition::kHealthy;
  if (suspended_ || detector_->peer_silent(now_)) {
    // The first check of a link may be a heartbeat away.
    const bool host_answers =
        detector_->host_answers(now_) || std::ranges::any_of(links_, [this](const auto& link) {
          return link && detector_->ping_overdue(link->index, now_) && link->wire->host_answers();
        });
    return host_answers ? Condition::kPausedPeer : Condition::kUnreachable;
  }
  if (congested()) return Condition::kCongestedPath;
  return data_plane_.waits_for_receiver() ? Condition::kSlowReceiver : Condition::kHealthy;
}

}  // namespace dts::core
