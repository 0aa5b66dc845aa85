#include "policy/detector/blackhole_detector.h"

#include <algorithm>
#include <utility>

#include "policy/deadline.h"

namespace dts::policy {
namespace {

// Timer slack and the wake-up of an idle processor make any wait nearly this late.
constexpr Duration kLatenessMin = std::chrono::microseconds(500);

TimePoint silent_since(const PathLiveness& active, const Load& load) {
  const TimePoint busy_since = load.busy ? std::max(active.alive_at, load.busy_since) : kNever;
  return std::min(active.unanswered_since, busy_since);
}

}  // namespace

PathSet BlackholeDetector::tick(TimePoint now, const Load& load,
                                std::span<const PathLiveness> paths, PathIndex active,
                                const TimeoutEstimator& timeouts, DetectorActions& actions) {
  pauses_.on_count(load.nic_pauses, now, paths[active].alive_at, is_suspect());
  SharedPathState& group = *paths[active].shared;
  const bool covered = group.probe.covers(waiting_since(paths[active], load));
  // An idle follower leaves it to the leader, which has seen the same verdicts.
  if ((covered || (leads_ && group.probe.covers_all(group.members))) &&
      is_due(group.probe.dead_from(), now, actions.next)) {
    actions.switch_to = follow_group(paths, active);
  }
  PathSet to_ask;
  if (state_ == State::kIdle) {
    awaits_group_ = covered;
    if (!is_due(first_round_due(now, paths[active], load, timeouts), now, actions.next)) return {};
    if (group.members >= kLargeGroup) group.probe.on_first_round(now, timeouts.grace());
    state_ = State::kFirstRound;
    first_round_at_ = round_at_ = now;
    grace_repeated_ = awaits_group_ = false;
    bytes_moved_at_first_round_ = load.bytes_moved;
    to_ask.set(active);
  } else if (state_ == State::kGrace) {
    if (is_due(reprobe_at_, now, actions.next)) {
      reprobe_at_ = kNever;
      actions.reprobe.set(active);
    }
    if (!is_due(round_at_, now, actions.next)) return {};
    // If this host slept through the grace period, the active path had no chance to answer.
    if (repeat_grace_if_late(now, timeouts.grace())) {
      begin_grace(now, timeouts.grace(), actions);
      return {};
    }
    state_ = State::kSecondRound;
    actions.reprobe.set(active);
    round_at_ = now;
  }
  return to_ask | run_round(now, paths, active, timeouts, actions);
}

// Since when a working path would have owed this connection an answer. Work that is held up, as by
// a slow receiver, is owed none, so then only a ping counts.
TimePoint BlackholeDetector::waiting_since(const PathLiveness& active, const Load& load) const {
  return has_progressed(load) ? silent_since(active, load) : active.unanswered_since;
}

TimePoint BlackholeDetector::first_round_due(TimePoint now, const PathLiveness& active,
                                             const Load& load,
                                             const TimeoutEstimator& timeouts) const {
  const TimePoint since = silent_since(active, load);
  // Under load, this wait and the grace period between the rounds add up to the floor. But if no
  // byte has moved since the last rounds, something else holds the work up, such as a slow
  // receiver. The short wait would then only double the number of pings.
  const Duration wait = has_progressed(load) ? timeouts.grace() : timeouts.timeout();
  const SharedPathState& group = *active.shared;
  if (group.members < kLargeGroup) return after(since, wait);

  // The group can put this connection's own rounds off, but only for so long.
  const TimePoint latest = after(since, 3 * wait);
  if (awaits_group_) return latest;
  // While others hear from the path, this connection is most likely just waiting for its turn on
  // the worker.
  const TimePoint group_since = std::max(since, group.heard_at);
  // The probers start early. No member wakes for that, since a busy group ticks all the time.
  if (has_progressed(load) && !group.probe.has_enough_probers() &&
      now >= after(group_since, timeouts.group_grace(group))) {
    return now;
  }
  return std::min(after(group_since, wait), latest);
}

// Names the most preferred standby on which the group has heard the peer during its probe. It does
// so only once. If no switch follows, this connection's own rounds repeat the request.
std::optional<PathIndex> BlackholeDetector::follow_group(std::span<const PathLiveness> paths,
                                                         PathIndex active) {
  const GroupProbe& probe = paths[active].shared->probe;
  if (followed_probe_at_ == probe.started_at()) return std::nullopt;
  std::optional<PathIndex> best;
  for (PathIndex index = 0; index < paths.size(); ++index) {
    const PathLiveness& path = paths[index];
    if (index != active && path.up && path.shared->heard_at > probe.started_at() &&
        path.unanswered_since >= probe.started_at() && is_better(index, best)) {
      followed_probe_at_ = probe.started_at();
      best = index;
    }
  }
  return best;
}

PathSet BlackholeDetector::run_round(TimePoint now, std::span<const PathLiveness> paths,
                                     PathIndex active, const TimeoutEstimator& timeouts,
                                     DetectorActions& actions) {
  PathSet to_ask;
  std::optional<PathIndex> best;
  TimePoint answered_at = kNever;
  for (PathIndex index = 0; index < paths.size(); ++index) {
    const PathLiveness& path = paths[index];
    if (!path.up || index == active) continue;
    // The pong of a path that carries chunks is queued behind them, and may come last.
    if (is_better(index, best) && std::max(path.pong_at, path.rail_progress_at) > first_round_at_)
      best = index;
    // Only a ping of this round shows that the peer was still running after the round began.
    if (path.answered_ping_at >= round_at_) {
      answered_at = std::min(answered_at, path.pong_at);
    } else if (path.ping_at == kNever) {
      to_ask.set(index);
    }
  }
  if (answered_at == kNever) {
    actions.suspended = is_due(round_at_ + timeouts.suspend_timeout(), now, actions.next);
    if (!actions.suspended) schedule_tick(now + timeouts.timeout(), now, actions.next);
    return to_ask;
  }
  // A peer that has just been scheduled again answers on all paths at once, and the poll that found
  // the standby's answer may have looked at the active path a moment too early. The next will not.
  if (state_ == State::kSecondRound && !is_due(answered_at + Duration(1), now, actions.next)) {
    return to_ask;
  }
  const bool excused = pauses_.excuses(first_round_at_, now) || peer_rdma_progress_at_ >= round_at_;
  // A slow second answer means that the peer paused, perhaps for the whole grace period.
  if (state_ == State::kSecondRound && !excused && !repeat_grace_if_late(now, timeouts.grace())) {
    actions.switch_to = best;
  }
  // The active path's ping has been out since the first round began, so the time that a prompt
  // answer took counts towards the grace period.
  const Duration spent =
      state_ == State::kFirstRound ? std::min(now - first_round_at_, kLatenessMin) : Duration();
  // The standby has answered and the active path has not, so the next verdict needs fresh counters.
  if (state_ == State::kFirstRound || excused) actions.sample_counters.set(active);
  begin_grace(now, std::max(timeouts.grace() - spent, Duration(1)), actions);
  return to_ask;
}

// Lateness earns only one more grace period, or a host that is always late would never fail over.
bool BlackholeDetector::repeat_grace_if_late(TimePoint now, Duration grace) {
  return now > round_at_ + std::max(grace, kLatenessMin) && !std::exchange(grace_repeated_, true);
}

void BlackholeDetector::begin_grace(TimePoint now, Duration grace, DetectorActions& actions) {
  state_ = State::kGrace;
  round_at_ = now + grace;
  // Halfway, so that the link has time to recover before the next round.
  reprobe_at_ = now + grace / 2;
  schedule_tick(reprobe_at_, now, actions.next);
  schedule_tick(round_at_, now, actions.next);
}

// As in the probe rounds, the peer must be heard twice: once to make the link suspect, and again
// half a timeout later.
bool BlackholeDetector::check_standby(PathLiveness& path, bool is_active, TimePoint peer_alive_at,
                                      Duration standby_timeout, TimePoint now) const {
  if (!path.awaits_answer()) return false;
  if (is_active && now < peer_rdma_progress_at_ + standby_timeout) return false;
  if (path.suspected_at == kNever && peer_alive_at >= path.unanswered_since + standby_timeout) {
    path.suspected_at = now;
  }
  return peer_alive_at >= after(path.suspected_at, standby_timeout / 2);
}

Duration BlackholeDetector::peer_pause(TimePoint peer_alive_at, TimePoint now) const {
  const bool in_round = state_ == State::kFirstRound || state_ == State::kSecondRound;
  return in_round && peer_alive_at > round_at_ ? now - round_at_ : Duration();
}

}  // namespace dts::policy
