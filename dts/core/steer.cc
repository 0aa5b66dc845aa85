// Connects a session to the steering policy, and says how the session is doing.
#include <algorithm>

#include "dts/core/session.h"

namespace dts::core {
namespace {

// A busy peer pings more often than this.
constexpr Duration kPeerBusyFor = std::chrono::milliseconds(150);

}  // namespace

void Session::set_wish(const policy::Wish& wish) {
  if (ending() || phase_ == Phase::kMeeting) return;
  if (setup_.leads) {
    steering_->set_wish(wish);
  } else {
    wish_ = {wish_.serial + 1, wish};
    for (const auto& link : links_) {
      if (link) link->due.wish = wish_;
    }
  }
  attend();
}

// The follower sends it on every link, so copies arrive late and out of order.
Breach Session::on_wish(const WishFrame& frame) {
  if (!setup_.leads) return "WISH, which only a follower may";
  if (frame.serial > wish_.serial) {
    wish_ = frame;
    steering_->set_wish(frame.wish);
  }
  return nullptr;
}

// This end never sees the peer's direct transfers, so the peer's pings tell of them.
Breach Session::on_ping(Link& link, const PingFrame& frame) {
  link.due.pong = PongFrame{static_cast<std::uint8_t>(health_->vouches(now_))};
  peer_direct_bytes_ = std::max(peer_direct_bytes_, frame.direct_bytes);
  if (frame.busy != 0) peer_busy_until_ = now_ + kPeerBusyFor;
  return nullptr;
}

void Session::steer(const policy::Load& load, std::uint64_t nic_complaints) {
  const policy::Advice advice = steering_->tick(
      now_, {load.busy || load.peer_busy, bytes_moved(), health_->delay(now_), nic_complaints});
  deadline_ = std::min(deadline_, advice.next);
  exchange_.hush(advice.hush);
  for (const auto& link : links_) {
    if (!link) continue;
    if (const auto bytes = advice.rounds[link->index]) {
      link->due.fill_bytes = *bytes;
      link->due.full_size = advice.full_size[link->index];
      link->due.mark = MarkFrame{static_cast<std::uint8_t>(link->due.full_size)};
    }
    if (advice.redial[link->index]) {
      link->doomed = Error{Errc::kPathFailed, "it is being dialled again, for a fresh route"};
    }
  }
  if (advice.move) move_to(advice.move->to, advice.move->cause);
}

void Session::check(PathIndex path) {
  if (ending() || !has_link(path)) return;
  health_->ask_soon(path);
  attend();
}

void Session::send_note(ByteView note) {
  if (active_ == nullptr) return;
  active_->due.notes.resize(std::min(active_->due.notes.size(), 2 * links_.size()));
  active_->due.notes.emplace_back(note.begin(), note.end());
  attend();
}

bool Session::has_ready_standby(PathIndex path) const {
  return active_ != nullptr && has_link(path) && path != active_->index &&
         health_->ready(path, now_);
}

Condition Session::condition() const {
  if (ending()) {
    return error_.code == Errc::kPeerLost   ? Condition::kDeadPeer
           : error_.code == Errc::kTimedOut ? Condition::kUnreachable
                                            : Condition::kHealthy;
  }
  if (phase_ == Phase::kMeeting) return Condition::kHealthy;
  if (suspended_ || health_->peer_silent(now_)) {
    // The first check of a link may be a heartbeat away.
    const bool host_answers =
        health_->host_answers(now_) || std::ranges::any_of(links_, [this](const auto& link) {
          return link && health_->ping_overdue(link->index, now_) && link->path->host_answers();
        });
    return host_answers ? Condition::kPausedPeer : Condition::kUnreachable;
  }
  if (congested()) return Condition::kCongestedPath;
  return exchange_.waits_for_receiver() ? Condition::kSlowReceiver : Condition::kHealthy;
}

}  // namespace dts::core
