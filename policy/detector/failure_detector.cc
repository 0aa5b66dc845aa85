#include "policy/detector/failure_detector.h"

#include <algorithm>

#include "policy/deadline.h"

namespace dts::policy {

FailureDetector::FailureDetector(const DetectorSettings& settings,
                                 std::span<SharedPathState* const> paths, bool leads, TimePoint now)
    : settings_(settings),
      heartbeats_(settings, leads, paths.empty() ? nullptr : paths[0]),
      timeouts_(settings.floor),
      blackhole_(leads, settings.flow_control_wait),
      paths_(paths.size()),
      peer_heard_at_(now),
      peer_alive_at_(now) {
  for (PathIndex index = 0; index < paths.size(); ++index) paths_[index].shared = paths[index];
}

void FailureDetector::on_up(PathIndex path, TimePoint now) {
  paths_[path] = {.shared = paths_[path].shared, .up = true, .alive_at = now};
  if (!rails_.empty()) rails_[path] = Rail(settings_);
  replace_at_ = now;
}

void FailureDetector::on_down(PathIndex path) {
  paths_[path].up = false;
  if (active_ == path) active_.reset();
  replace_at_ = {};
}

void FailureDetector::on_active(PathIndex path, TimePoint now) {
  if (active_ && paths_[*active_].shared->probe.has_enough_probers()) {
    timeouts_.on_group_moving(now, *paths_[path].shared);
    // A ping for each member would hold up the others' switches.
    if (paths_[path].asked_at != TimePoint()) paths_[path].asked_at = now;
  }
  active_ = path;
  paths_[path].mark_alive(now);
  rdma_progress_at_ = {};
  blackhole_.on_path_changed();
  timeouts_.on_path_changed();
}

void FailureDetector::on_rail_progress(PathIndex path, TimePoint now) {
  if (active_ == path) return on_progress(path, now);
  paths_[path].mark_alive(now);
  peer_heard_at_ = paths_[path].rail_progress_at = now;
}

void FailureDetector::on_pong(PathIndex index, TimePoint now, bool peer_has_rdma_progress) {
  PathLiveness& path = paths_[index];
  if (path.ping_at == kNever) return;
  blackhole_.on_pong(now, peer_has_rdma_progress);
  path.round_trips.add(now - path.ping_at);
  path.pong_at = now;
  path.answered_ping_at = path.ping_at;
  path.ping_at = kNever;
}

void FailureDetector::on_probe_answered(PathIndex index, TimePoint now) {
  // A standby is of no use unless the peer's software answers on it.
  if (active_ == index) paths_[index].mark_alive(now);
  paths_[index].probe_at = kNever;
  host_heard_at_ = paths_[index].probe_answered_at = now;
}

void FailureDetector::on_host_checked(std::optional<PathIndex> path, TimePoint now, bool answers) {
  (path ? paths_[*path].host_answered_at : host_answered_outside_at_) = answers ? now : TimePoint();
  if (answers) host_heard_at_ = now;
}

DetectorActions FailureDetector::tick(TimePoint now, const Load& load) {
  DetectorActions actions;
  discount_own_pause(now);
  for (const PathLiveness& path : paths_) {
    if (path.up) path.share_alive_at();
  }
  if (active_) {
    check_active(now, load, actions);
  } else {
    replace_active(now, actions);
  }
  for (PathIndex index = 0; index < paths_.size(); ++index) {
    if (!paths_[index].up) continue;
    send_heartbeat(index, now, load, actions);
    if (blackhole_.check_standby(paths_[index], active_ == index, peer_alive_at_,
                                 timeouts_.standby_timeout(), now)) {
      actions.drop.set(index);
    }
  }
  const TimePoint heard_at = std::max(peer_heard_at_, host_heard_at_);
  actions.expired = is_due(after(heard_at, settings_.session_timeout), now, actions.next);
  actions.paused_too_long =
      is_due(after(peer_heard_at_, settings_.pause_timeout), now, actions.next) &&
      host_answers(now);
  tick_due_ = actions.next;
  return actions;
}

// A very late tick means that this end was stopped. That time is not held against the peer.
void FailureDetector::discount_own_pause(TimePoint now) {
  if (now <= after(tick_due_, heartbeats_.interval())) return;
  for (TimePoint* at : {&peer_heard_at_, &host_heard_at_}) {
    *at = std::min(now, *at + (now - tick_due_));
  }
}

void FailureDetector::check_active(TimePoint now, const Load& load, DetectorActions& actions) {
  const PathLiveness& active = paths_[*active_];
  const Duration own_pause = now - std::min(now, tick_due_);
  const Duration pause = std::max(own_pause, blackhole_.peer_pause(peer_alive_at_, now));
  if (pause >= kPauseMin) on_host_pause(pause, now);
  if (!active.awaits_answer()) blackhole_.cancel();
  // The load does not change the timeouts during probe rounds, since a dead path's queue only
  // grows.
  if (blackhole_.idle()) timeouts_.update(now, load, active.round_trips, *active.shared);

  const PathSet to_ask = blackhole_.tick(now, load, paths_, *active_, timeouts_, actions);
  if (to_ask.none()) return;
  for (PathIndex index = 0; index < paths_.size(); ++index) {
    if (to_ask[index]) ask(index, now, actions);
  }
}

void FailureDetector::on_host_pause(Duration pause, TimePoint now) {
  timeouts_.on_host_pause(pause, now, *paths_[active_.value()].shared);
  for (PathIndex index = 0; index < rails_.size(); ++index) {
    rails_[index].timeouts.on_host_pause(pause, now, *paths_[index].shared);
  }
}

void FailureDetector::tick_rail(PathIndex index, TimePoint now, const Load& load,
                                DetectorActions& actions) {
  auto& [timeouts, blackhole] = rails_[index];
  const PathLiveness& rail = paths_[index];
  if (!load.busy || !rail.awaits_answer()) blackhole.cancel();
  if (blackhole.idle()) timeouts.update(now, load, rail.round_trips, *rail.shared);
  if (!load.busy) return;
  DetectorActions verdict;
  const PathSet to_ask = blackhole.tick(now, load, paths_, index, timeouts, verdict);
  for (PathIndex other = 0; other < paths_.size(); ++other) {
    if (to_ask[other]) ask(other, now, actions);
  }
  actions.reprobe |= verdict.reprobe;
  actions.sample_counters |= verdict.sample_counters;
  if (verdict.switch_to) actions.drop.set(index);
  tick_due_ = actions.next = std::min(actions.next, verdict.next);
}

// Names the most preferred path that is ready or, if none is, the most preferred that is up.
void FailureDetector::replace_active(TimePoint now, DetectorActions& actions) {
  std::optional<PathIndex> best;
  const auto rank = [&](PathIndex index) {
    return std::pair(!ready(index, now), drained_.test(index));
  };
  for (PathIndex index = paths_.size(); index-- > 0;) {
    if (paths_[index].up && (!best || rank(index) <= rank(*best))) best = index;
  }
  actions.suspended = !best || !ready(*best, now);
  if (best && is_due(replace_at_, now, actions.next)) {
    actions.switch_to = best;
    replace_at_ = now + (actions.suspended ? timeouts_.standby_timeout() : 4 * settings_.floor);
    schedule_tick(replace_at_, now, actions.next);
  }
}

void FailureDetector::send_heartbeat(PathIndex index, TimePoint now, const Load& load,
                                     DetectorActions& actions) {
  using PathRole = HeartbeatScheduler::PathRole;
  const bool is_active = active_ == index;
  const PathRole role = !is_active                    ? PathRole::kStandby
                        : load.busy || load.peer_busy ? PathRole::kActiveBusy
                                                      : PathRole::kActiveIdle;
  if (!is_due(heartbeats_.next_ping(paths_[index], role, now), now, actions.next)) return;
  // The group's probers ask for this connection too. But if the peer is paused, only a ping of its
  // own leads to the host check that keeps its session alive.
  const TimePoint ask_by = paths_[index].alive_at + std::min(kPauseMin / 2, heartbeats_.interval());
  if (is_active && blackhole_.awaits_group() && !is_due(ask_by, now, actions.next)) return;
  ask(index, now, actions);
  schedule_tick(now + (is_active ? timeout() : heartbeats_.interval()), now, actions.next);
}

// Asks a path for a sign of life: with a ping, with a probe if it is the active path, and with a
// host check if the ping is overdue. A ping or a probe that is still outstanding is not repeated.
void FailureDetector::ask(PathIndex index, TimePoint now, DetectorActions& actions) {
  PathLiveness& path = paths_[index];
  path.asked_at = path.shared->last_activity_at = now;
  if (!path.awaits_answer()) {
    path.unanswered_since = now;
    path.suspected_at = kNever;
  }
  if (ping_overdue(index, now) && now - path.host_asked_at >= heartbeats_.interval() / 2) {
    path.host_asked_at = now;
    actions.ask_host.set(index);
    path.probe_at = std::min(path.probe_at, now);  // On RDMA, the host check is a probe.
  }
  if (path.ping_at == kNever) {
    path.ping_at = now;
    actions.ping.set(index);
  }
  if (active_ == index && path.probe_at == kNever) {
    path.probe_at = now;
    actions.probe = true;
  }
}

bool FailureDetector::ready(PathIndex index, TimePoint now) const {
  const PathLiveness& path = paths_[index];
  return path.up && now < after(path.unanswered_since, timeouts_.standby_timeout());
}

bool FailureDetector::ping_overdue(PathIndex index, TimePoint now) const {
  return paths_[index].up && now >= after(paths_[index].ping_at, kPauseMin / 2);
}

bool FailureDetector::peer_silent(TimePoint now) const {
  return active_ && ping_overdue(*active_, now) &&
         now - peer_alive_at_ >= timeouts_.suspend_timeout();
}

bool FailureDetector::host_answers(TimePoint now) const {
  for (PathIndex index = 0; index < paths_.size(); ++index) {
    const PathLiveness& path = paths_[index];
    if (ping_overdue(index, now) &&
        (nic_answers(index, now) || path.host_answered_at > path.ping_at)) {
      return true;
    }
  }
  return host_answered_outside_at_ > peer_alive_at_;
}

// Whether the peer's NIC has answered since the outstanding ping was sent, with no probe overdue.
bool FailureDetector::nic_answers(PathIndex index, TimePoint now) const {
  const PathLiveness& path = paths_[index];
  const TimePoint answered_at = active_ == index
                                    ? std::max(path.probe_answered_at, rdma_progress_at_)
                                    : path.probe_answered_at;
  return answered_at > path.ping_at &&
         now < after(std::max(path.probe_at, answered_at), 2 * timeout());
}

Duration FailureDetector::delay(TimePoint now) const {
  const PathLiveness& path = paths_[active_.value()];
  return std::max(path.pong_at - path.answered_ping_at, now - std::min(now, path.ping_at));
}

}  // namespace dts::policy
