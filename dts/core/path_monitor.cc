#include "dts/core/path_monitor.h"

#include <algorithm>
#include <utility>

namespace dts::core {
namespace {

// A busy peer pings more often than this.
constexpr Duration kPeerBusyFor = std::chrono::milliseconds(150);

}  // namespace

PathMonitor::PathMonitor(const Setup& setup, std::span<policy::SharedPathState* const> paths,
                         LinkSet& links, DataPlane& data_plane, const TimePoint& now)
    : leads_(setup.leads),
      links_(links),
      data_plane_(data_plane),
      now_(now),
      detector_(setup.detector, paths, setup.leads, now),
      selector_(setup.hold_down, paths, setup.seed) {
  // Only the leader moves the connection. The follower's selector just measures.
  if (!leads_) selector_.set_preference({policy::PathPreference::Kind::kStay});
}

void PathMonitor::on_up(SessionLink& link) {
  if (!leads_ && wish_.serial != 0) link.pending.wish = wish_;
  detector_.on_up(link.index, now_);
  selector_.on_up(link.index);
}

void PathMonitor::on_down(PathIndex path) {
  detector_.on_down(path);
  selector_.on_down(path);
}

void PathMonitor::on_epoch(PathIndex path) {
  busy_since_ = now_;
  detector_.on_active(path, now_);
}

void PathMonitor::on_running(PathIndex path, Cause cause) {
  busy_since_ = kNever;
  selector_.on_running(path, cause, now_);
}

// This end's software never sees the peer's puts and gets, so the peer's pings tell of them.
void PathMonitor::on_ping(SessionLink& link, const PingFrame& frame) {
  link.pending.pong = PongFrame{static_cast<std::uint8_t>(detector_.has_rdma_progress(now_))};
  peer_direct_bytes_ = std::max(peer_direct_bytes_, frame.direct_bytes);
  if (frame.busy != 0) peer_busy_until_ = now_ + kPeerBusyFor;
}

void PathMonitor::on_pong(const SessionLink& link, const PongFrame& frame) {
  detector_.on_pong(link.index, now_, frame.has_rdma_progress != 0);
  data_plane_.queue().on_writes_proven(link.ping_proves);
}

void PathMonitor::on_marked(const SessionLink& link) {
  selector_.on_round(link.index, now_, now_ - link.mark_sent_at);
}

// The follower sends it on every link, so copies arrive late and out of order.
ProtocolError PathMonitor::on_wish(const WishFrame& frame) {
  if (!leads_) return "WISH, which only a follower may";
  if (frame.serial > wish_.serial) {
    wish_ = frame;
    selector_.set_preference(frame.preference);
  }
  return nullptr;
}

void PathMonitor::set_preference(const policy::PathPreference& preference) {
  if (leads_) return selector_.set_preference(preference);
  wish_ = {wish_.serial + 1, preference};
  links_.for_each([this](SessionLink& link) { link.pending.wish = wish_; });
}

policy::DetectorActions PathMonitor::detect(bool switching, bool running) {
  const bool busy = switching || data_plane_.busy();
  if (busy && busy_since_ == kNever) busy_since_ = now_;
  // Keep watching if any operation began since the last call, even one that has finished. Otherwise
  // each short operation would ask for another call.
  watching_load_ = std::exchange(load_began_, false) || busy;
  has_traffic_ = busy || peer_busy();
  SessionLink* const active = links_.active();
  const auto counters = active != nullptr && has_traffic_ ? active->wire->congestion_counters()
                                                          : transport::CongestionCounters{};
  congestion_events_ = counters.congestion_events + counters.pauses;

  policy::DetectorActions actions =
      detector_.tick(now_, {.busy = busy,
                            .busy_since = busy_since_,
                            .bytes_out = running ? data_plane_.bytes_out() : 0,
                            .bytes_moved = data_plane_.bytes_moved(),
                            .peer_busy = peer_busy(),
                            .nic_pauses = counters.pauses});
  if (actions.expired || actions.paused_too_long) return actions;
  if (actions.probe) {
    active->wire->probe();
    active->wire->flush();
  }
  links_.for_each([&](SessionLink& link) {
    if (actions.ping[link.index]) {
      link.pending.ping =
          PingFrame{static_cast<std::uint8_t>(busy), data_plane_.inflight().one_sided_bytes()};
      const bool follows_puts = &link == links_.last_data_link() && link.receiving;
      link.ping_proves = follows_puts ? data_plane_.queue().last_completed_write() : 0;
    }
    if (actions.ask_host[link.index]) ask_host(link);
    if (actions.drop[link.index]) {
      link.failure = Error{Errc::kUnreachable, "no answer, while the peer answers elsewhere"};
    }
  });
  if (watching_load_ && !busy)
    actions.next = std::min(actions.next, now_ + detector_.timeout() / 2);
  return actions;
}

void PathMonitor::ask_host(SessionLink& link) {
  if (link.caps.direct) {
    link.wire->probe();
    return link.wire->flush();
  }
  // A host acknowledges only what it is sent, so each check sends something for the next one.
  link.pending.nudge = link.wire->host_answers();
  detector_.on_host_checked(link.index, now_, link.pending.nudge);
}

policy::SelectorActions PathMonitor::select() {
  const policy::SelectorActions actions = selector_.tick(
      now_, {has_traffic_, bytes_moved(), detector_.delay(now_), congestion_events_});
  data_plane_.pause(actions.pause);
  links_.for_each([&](SessionLink& link) {
    if (const auto bytes = actions.rounds[link.index]) {
      link.pending.fill_bytes = *bytes;
      link.pending.full_size = actions.full_size[link.index];
      link.pending.mark = MarkFrame{static_cast<std::uint8_t>(link.pending.full_size)};
    }
    if (actions.redial[link.index]) {
      link.failure = Error{Errc::kPathFailed, "it is being dialled again, for a fresh route"};
    }
  });
  return actions;
}

bool PathMonitor::peer_host_answers() const {
  // The detector's first check of a link may be a heartbeat away, so this also asks the links.
  bool answers = detector_.host_answers(now_);
  links_.for_each([&](const SessionLink& link) {
    answers = answers || (detector_.ping_overdue(link.index, now_) && link.wire->host_answers());
  });
  return answers;
}

}  // namespace dts::core
