#include "policy/detector/failure_detector.h"

#include <algorithm>

#include "policy/detector/health_limits.h"
#include "policy/due.h"

namespace dts::policy {
namespace {

using namespace std::chrono_literals;
using Seconds = std::chrono::duration<double>;

// Assumed until a rate is measured, and the least ever assumed.
constexpr double kBytesPerSecondMin = 4e6;
constexpr Duration kRateWindow = 10ms;
constexpr Duration kAllowanceMax = 1s;
constexpr Duration kPatienceMin = 500ms;
constexpr Duration kSharedAllowanceLife = 200ms;

}  // namespace

void FailureDetector::on_up(PathIndex path, TimePoint now) {
  paths_[path] = {.shared = paths_[path].shared, .up = true, .alive_at = now};
  replace_at_ = now;
}

void FailureDetector::on_down(PathIndex path) {
  paths_[path].up = false;
  if (active_ == path) active_.reset();
  replace_at_ = {};
}

void FailureDetector::on_active(PathIndex path, TimePoint now) {
  active_ = path;
  race_ = Race::kCalm;
  paths_[path].alive(now);
  bytes_per_s_ = 0;
  progress_at_ = {};
  sampled_at_ = kNever;
}

void FailureDetector::on_pong(PathIndex index, TimePoint now, bool peer_vouches) {
  Path& path = paths_[index];
  if (path.ping_at == kNever) return;
  peer_vouched_at_ = peer_vouches ? now : TimePoint();
  path.round_trips.add(now - path.ping_at);
  path.ponged_at = now;
  path.ponged_ping_at = path.ping_at;
  path.ping_at = kNever;
}

void FailureDetector::on_probe_answered(PathIndex index, TimePoint now) {
  // A standby is of no use unless the peer's software answers on it.
  if (active_ == index) paths_[index].alive(now);
  paths_[index].probe_at = kNever;
  host_at_ = paths_[index].probe_answered_at = now;
}

void FailureDetector::on_host_checked(std::optional<PathIndex> path, TimePoint now, bool answers) {
  (path ? paths_[*path].host_answered_at : host_answered_outside_at_) = answers ? now : TimePoint();
  if (answers) host_at_ = now;
}

bool FailureDetector::host_answers(TimePoint now) const {
  for (PathIndex index = 0; index < paths_.size(); ++index) {
    const Path& path = paths_[index];
    if (ping_overdue(index, now) &&
        (nic_answers(index, now) || path.host_answered_at > path.ping_at)) {
      return true;
    }
  }
  return host_answered_outside_at_ > peer_alive_at_;
}

bool FailureDetector::nic_answers(PathIndex index, TimePoint now) const {
  const Path& path = paths_[index];
  const TimePoint answered_at =
      active_ == index ? std::max(path.probe_answered_at, progress_at_) : path.probe_answered_at;
  return answered_at > path.ping_at &&
         now < after(std::max(path.probe_at, answered_at), 2 * timeout());
}

bool FailureDetector::ready(PathIndex index, TimePoint now) const {
  const Path& path = paths_[index];
  return path.up && now < after(path.unanswered_since, patience());
}

bool FailureDetector::ping_overdue(PathIndex index, TimePoint now) const {
  return paths_[index].up && now >= after(paths_[index].ping_at, kSuspendAfterMin / 2);
}

bool FailureDetector::peer_silent(TimePoint now) const {
  return active_ && ping_overdue(*active_, now) &&
         now - peer_alive_at_ >= std::max(kSuspendAfterMin, 2 * timeout());
}

Duration FailureDetector::delay(TimePoint now) const {
  const Path& path = paths_[active_.value()];
  return std::max(path.ponged_at - path.ponged_ping_at, now - std::min(now, path.ping_at));
}

Duration FailureDetector::patience() const { return std::max(kPatienceMin, 4 * timeout()); }

DetectorActions FailureDetector::tick(TimePoint now, const Load& load) {
  // Time for which this end itself was stopped is not held against the peer.
  if (now > after(tick_due_, settings_.heartbeat)) {
    for (TimePoint* at : {&peer_at_, &host_at_}) *at = std::min(now, *at + (now - tick_due_));
  }
  if (active_) {
    // While an end is stopped its buffers overflow, and TCP backs off. So after a pause, of this
    // end or of the peer, a good path can stay silent for as long again.
    Duration pause = now - std::min(now, tick_due_);
    const bool asking = race_ == Race::kFirstRound || race_ == Race::kSecondRound;
    if (asking && peer_alive_at_ > round_at_) pause = std::max(pause, now - round_at_);
    if (pause >= kSuspendAfterMin) {
      SharedPathState& shared = *paths_[*active_].shared;
      allowance_ = shared.allowance = std::min(pause + kSuspendAfterMin, kAllowanceMax);
      shared.allowance_until = now + allowance_ + kSharedAllowanceLife;
    }
    if (paths_[*active_].unanswered_since == kNever) race_ = Race::kCalm;
  }

  if (load.nic_pauses != 0) {
    if (nic_pauses_ != 0 && load.nic_pauses != nic_pauses_) nic_paused_at_ = now;
    nic_pauses_ = load.nic_pauses;
  }

  DetectorActions actions;
  if (active_) {
    if (race_ == Race::kCalm) measure(now, load);
    race(now, load, actions);
  } else {
    replace_active(now, actions);
  }
  for (PathIndex index = 0; index < paths_.size(); ++index) {
    if (!paths_[index].up) continue;
    beat(index, now, load, actions);
    doubt(index, now, actions);
  }
  const TimePoint answered_at = std::max(peer_at_, host_at_);
  actions.expired = due(after(answered_at, settings_.session_timeout), now, actions.next);
  actions.paused_too_long =
      due(after(peer_at_, settings_.pause_timeout), now, actions.next) && host_answers(now);
  tick_due_ = actions.next;
  return actions;
}

void FailureDetector::ask(PathIndex index, TimePoint now, DetectorActions& actions) {
  Path& path = paths_[index];
  path.asked_at = path.shared->tended_at = now;
  if (path.unanswered_since == kNever) {
    path.unanswered_since = now;
    path.doubted_at = kNever;
  }
  if (ping_overdue(index, now) && now - path.host_asked_at >= settings_.heartbeat / 2) {
    path.host_asked_at = now;
    actions.ask_host.set(index);
    path.probe_at = std::min(path.probe_at, now);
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

// A probe queues behind the bytes that are out, so the timeout allows for them.
void FailureDetector::measure(TimePoint now, const Load& load) {
  const bool moved = load.bytes_moved != sampled_bytes_;
  if (sampled_at_ == kNever || !load.busy || (moved && now - sampled_at_ >= kRateWindow)) {
    if (sampled_at_ != kNever && moved) {
      const double sample = static_cast<double>(load.bytes_moved - sampled_bytes_) /
                            std::max(Seconds(now - sampled_at_), Seconds(1us)).count();
      bytes_per_s_ += (sample - bytes_per_s_) / 4;
    }
    sampled_at_ = load.busy ? now : kNever;
    sampled_bytes_ = load.bytes_moved;
  }
  const auto queue = std::chrono::duration_cast<Duration>(
      Seconds(static_cast<double>(load.bytes_out) / std::max(bytes_per_s_, kBytesPerSecondMin)));
  SharedPathState& shared = *paths_[*active_].shared;
  const bool only_own = shared.members <= 1 && shared.allowance_until <= now + kSharedAllowanceLife;
  if (queue >= shared.allowance || now >= shared.allowance_until || only_own) {
    shared.allowance = queue;
    shared.allowance_until = now + kSharedAllowanceLife;
  }
  const RttFilter& trips = paths_[*active_].round_trips;
  allowance_ =
      std::min(std::max({shared.allowance, trips.median(), 2 * trips.least()}), kAllowanceMax);
}

// The race's rule at a slower pace, for standbys and for an active path that has none.
void FailureDetector::doubt(PathIndex index, TimePoint now, DetectorActions& actions) {
  Path& path = paths_[index];
  if (path.unanswered_since == kNever) return;
  if (active_ == index && now < peer_vouched_at_ + patience()) return;
  if (path.doubted_at == kNever && peer_alive_at_ >= path.unanswered_since + patience()) {
    path.doubted_at = now;
  }
  if (peer_alive_at_ >= after(path.doubted_at, patience() / 2)) actions.drop.set(index);
}

void FailureDetector::replace_active(TimePoint now, DetectorActions& actions) {
  std::optional<PathIndex> best;
  for (PathIndex index = paths_.size(); index-- > 0;) {
    if (paths_[index].up && (ready(index, now) || !best || !ready(*best, now))) best = index;
  }
  actions.suspended = !best || !ready(*best, now);
  if (best && due(replace_at_, now, actions.next)) {
    actions.switch_to = best;
    replace_at_ = now + (actions.suspended ? patience() : 4 * settings_.floor);
    due(replace_at_, now, actions.next);
  }
}

}  // namespace dts::policy
