#include "dts/core/path_monitor.h"

#include <algorithm>
#include <utility>

namespace dts::core {
namespace {

// A busy peer pings more often than this.
constexpr Duration kPeerBusyFor = std::chrono::milliseconds(150);

void probe(const SessionLink& link) {
  link.wire->probe();
  link.wire->flush();
}

}  // namespace

PathMonitor::PathMonitor(const Setup& setup, std::span<policy::SharedPathState* const> paths,
                         LinkSet& links, DataPlane& data_plane, const TimePoint& now)
    : leads_(setup.leads),
      links_(links),
      data_plane_(data_plane),
      now_(now),
      detector_(setup.detector, paths, setup.leads, now),
      selector_(setup.hold_down, paths, setup.seed, setup.leaves_congestion) {
  if (setup.stripe.any()) {
    stripe_selector_ = std::make_unique<policy::StripeSelector>(setup.stripe, setup.hold_down);
    detector_.expect_rails();
  }
  // Only the leader moves the connection. The follower's selector just measures.
  if (!leads_) selector_.only_measure();
}

void PathMonitor::on_up(SessionLink& link) {
  if (const WishFrame& own = leads_ ? leaders_wish_ : wish_; own.serial != 0)
    link.pending.wish = own;
  if (own_drain_.serial != 0) link.pending.drain = own_drain_;
  detector_.on_up(link.index, now_);
  selector_.on_up(link.index);
}

void PathMonitor::on_down(PathIndex path, Errc why) {
  const bool is_blameless =
      why == Errc::kRemoteAccess || why == Errc::kAccessDenied || why == Errc::kAborted;
  if (stripe_selector_ && !is_blameless) stripe_selector_->on_failed(path, now_);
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
  TimePoint unused = kNever;  // The session is checked again after a switch.
  if (stripe_selector_) choose_rails(unused);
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

// It is sent on every link, so copies arrive late and out of order.
ProtocolError PathMonitor::on_wish(const WishFrame& frame) {
  if (!leads_ && !stripe_selector_) return "WISH, which only a follower may";
  if (WishFrame& latest = leads_ ? wish_ : leaders_wish_; frame.serial > latest.serial) {
    latest = frame;
    leads_ ? follow(frame.preference) : stripe_selector_->set_preference(frame.preference);
  }
  return nullptr;
}

void PathMonitor::follow(const policy::PathPreference& preference) {
  selector_.set_preference(preference);
  if (!stripe_selector_) return;
  stripe_selector_->set_preference(preference);
  leaders_wish_ = {leaders_wish_.serial + 1, preference};
  links_.for_each([this](SessionLink& link) { link.pending.wish = leaders_wish_; });
}

void PathMonitor::set_preference(const policy::PathPreference& preference) {
  if (leads_) return follow(preference);
  wish_ = {wish_.serial + 1, preference};
  links_.for_each([this](SessionLink& link) { link.pending.wish = wish_; });
}

// Like WISH, it is sent on every link. Serial 0 stands for what the handshake said.
void PathMonitor::on_drain(const DrainFrame& frame) {
  if (frame.serial < peers_drain_.serial) return;
  peers_drain_ = frame;
  apply_drains();
}

void PathMonitor::set_drained(policy::PathSet paths) {
  if (paths == own_drain_.paths) return;
  own_drain_ = {own_drain_.serial + 1, static_cast<std::uint8_t>(paths.to_ulong())};
  links_.for_each([this](SessionLink& link) { link.pending.drain = own_drain_; });
  apply_drains();
}

void PathMonitor::apply_drains() {
  detector_.set_drained(drained());
  selector_.set_drained(drained());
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

  const std::uint64_t chunk_bytes_out =
      active != nullptr && active->rail != nullptr ? active->rail->sender.bytes_out() : 0;
  policy::DetectorActions actions = detector_.tick(
      now_, {.busy = busy,
             .busy_since = busy_since_,
             .bytes_out = running ? data_plane_.bytes_out() + chunk_bytes_out : 0,
             .bytes_moved = data_plane_.bytes_moved() - data_plane_.striped().bytes_elsewhere,
             .peer_busy = peer_busy(),
             .nic_pauses = counters.pauses});
  if (actions.expired || actions.paused_too_long) return actions;
  if (stripe_selector_) check_rails(actions);
  if (actions.probe) probe(*active);
  links_.for_each([&](SessionLink& link) {
    if (actions.ping[link.index]) {
      link.pending.ping = PingFrame{static_cast<std::uint8_t>(busy), data_plane_.one_sided_bytes()};
      const bool follows_puts = &link == links_.last_data_link() && link.receiving;
      link.ping_proves = follows_puts ? data_plane_.queue().last_completed_write() : 0;
    }
    if (actions.ask_host[link.index]) ask_host(link);
    if (actions.reprobe[link.index] && link.caps.direct) probe(link);
    if (actions.sample_counters[link.index]) link.wire->sample_counters();
    if (actions.drop[link.index]) {
      link.mark_failed(Errc::kUnreachable, "no answer, while the peer answers elsewhere");
    }
  });
  if (watching_load_ && !busy)
    actions.next = std::min(actions.next, now_ + detector_.timeout() / 2);
  return actions;
}

void PathMonitor::check_rails(policy::DetectorActions& actions) {
  links_.for_each([&](const SessionLink& link) {
    if (&link == links_.active()) return;
    const ChunkSender& sender = link.rail->sender;
    const bool busy = sender.bytes_out() != 0;
    detector_.tick_rail(link.index, now_,
                        {.busy = busy,
                         .busy_since = std::min(sender.meter().busy_since(), now_),
                         .bytes_out = sender.bytes_out(),
                         .bytes_moved = sender.meter().total_bytes(),
                         .nic_pauses = busy ? link.wire->congestion_counters().pauses : 0},
                        actions);
  });
  choose_rails(actions.next);
}

void PathMonitor::choose_rails(TimePoint& next) {
  if (links_.active() == nullptr) return;
  policy::PathSet ready;
  for (PathIndex path = 0; path < links_.path_count(); ++path)
    ready[path] = detector_.ready(path, now_) && !drained()[path];
  const policy::PathSet chosen =
      stripe_selector_->choose(links_.active()->index, ready, now_, next);
  data_plane_.striper()->rails().set_paths(chosen);
  for (PathIndex path = 0; path < links_.path_count(); ++path) {
    if (chosen[path]) selector_.on_striping(path);
  }
}

void PathMonitor::ask_host(SessionLink& link) {
  if (link.caps.direct) return probe(link);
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
      link.mark_failed(Errc::kPathFailed, "it is being dialled again, for a fresh route");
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
