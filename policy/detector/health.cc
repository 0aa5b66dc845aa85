#include "policy/detector/health.h"

#include <algorithm>

#include "policy/due.h"
#include "policy/detector/health_limits.h"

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

void Health::on_up(PathIndex path, TimePoint now) {
  paths_[path] = {.commons = paths_[path].commons, .up = true, .alive_at = now};
  replace_at_ = now;
}

void Health::on_down(PathIndex path) {
  paths_[path].up = false;
  if (active_ == path) active_.reset();
  replace_at_ = {};
}

void Health::on_active(PathIndex path, TimePoint now) {
  active_ = path;
  race_ = Race::kCalm;
  paths_[path].alive(now);
  bytes_per_s_ = 0;
  progress_at_ = {};
  sampled_at_ = kNever;
}

void Health::on_pong(PathIndex index, TimePoint now, bool peer_vouches) {
  Path& path = paths_[index];
  if (path.ping_at == kNever) return;
  peer_vouched_at_ = peer_vouches ? now : TimePoint();
  path.round_trips.add(now - path.ping_at);
  path.ponged_at = now;
  path.ponged_ping_at = path.ping_at;
  path.ping_at = kNever;
}

void Health::on_probe_answered(PathIndex index, TimePoint now) {
  // A standby is of no use unless the peer's software answers on it.
  if (active_ == index) paths_[index].alive(now);
  paths_[index].probe_at = kNever;
  host_at_ = paths_[index].probe_answered_at = now;
}

void Health::on_host_checked(std::optional<PathIndex> path, TimePoint now, bool answers) {
  (path ? paths_[*path].host_answered_at : host_answered_outside_at_) = answers ? now : TimePoint();
  if (answers) host_at_ = now;
}

bool Health::host_answers(TimePoint now) const {
  for (PathIndex index = 0; index < paths_.size(); ++index) {
    const Path& path = paths_[index];
    if (ping_overdue(index, now) &&
        (nic_answers(index, now) || path.host_answered_at > path.ping_at)) {
      return true;
    }
  }
  return host_answered_outside_at_ > witness_at_;
}

bool Health::nic_answers(PathIndex index, TimePoint now) const {
  const Path& path = paths_[index];
  const TimePoint answered_at =
      active_ == index ? std::max(path.probe_answered_at, progress_at_) : path.probe_answered_at;
  return answered_at > path.ping_at &&
         now < after(std::max(path.probe_at, answered_at), 2 * timeout());
}

bool Health::ready(PathIndex index, TimePoint now) const {
  const Path& path = paths_[index];
  return path.up && now < after(path.unanswered_since, patience());
}

bool Health::ping_overdue(PathIndex index, TimePoint now) const {
  return paths_[index].up && now >= after(paths_[index].ping_at, kSuspendAfterMin / 2);
}

bool Health::peer_silent(TimePoint now) const {
  return active_ && ping_overdue(*active_, now) &&
         now - witness_at_ >= std::max(kSuspendAfterMin, 2 * timeout());
}

Duration Health::delay(TimePoint now) const {
  const Path& path = paths_[active_.value()];
  return std::max(path.ponged_at - path.ponged_ping_at, now - std::min(now, path.ping_at));
}

Duration Health::patience() const { return std::max(kPatienceMin, 4 * timeout()); }

Verdict Health::tick(TimePoint now, const Load& load) {
  // Time for which this end itself was stopped is not held against the peer.
  if (now > after(tick_due_, settings_.heartbeat)) {
    for (TimePoint* at : {&peer_at_, &host_at_}) *at = std::min(now, *at + (now - tick_due_));
  }
  if (active_) {
    // While an end is stopped its buffers overflow, and TCP backs off. So after a pause, of this
    // end or of the peer, a good path can stay silent for as long again.
    Duration pause = now - std::min(now, tick_due_);
    const bool asking = race_ == Race::kFirstRound || race_ == Race::kSecondRound;
    if (asking && witness_at_ > round_at_) pause = std::max(pause, now - round_at_);
    if (pause >= kSuspendAfterMin) {
      Commons& commons = *paths_[*active_].commons;
      allowance_ = commons.allowance = std::min(pause + kSuspendAfterMin, kAllowanceMax);
      commons.allowance_until = now + allowance_ + kSharedAllowanceLife;
    }
    if (paths_[*active_].unanswered_since == kNever) race_ = Race::kCalm;
  }

  if (load.nic_pauses != 0) {
    if (nic_pauses_ != 0 && load.nic_pauses != nic_pauses_) nic_paused_at_ = now;
    nic_pauses_ = load.nic_pauses;
  }

  Verdict verdict;
  if (active_) {
    if (race_ == Race::kCalm) measure(now, load);
    race(now, load, verdict);
  } else {
    replace_active(now, verdict);
  }
  for (PathIndex index = 0; index < paths_.size(); ++index) {
    if (!paths_[index].up) continue;
    beat(index, now, load, verdict);
    doubt(index, now, verdict);
  }
  const TimePoint answered_at = std::max(peer_at_, host_at_);
  verdict.expired = due(after(answered_at, settings_.session_timeout), now, verdict.next);
  verdict.paused_too_long =
      due(after(peer_at_, settings_.pause_timeout), now, verdict.next) && host_answers(now);
  tick_due_ = verdict.next;
  return verdict;
}

void Health::ask(PathIndex index, TimePoint now, Verdict& verdict) {
  Path& path = paths_[index];
  path.asked_at = path.commons->tended_at = now;
  if (path.unanswered_since == kNever) {
    path.unanswered_since = now;
    path.doubted_at = kNever;
  }
  if (ping_overdue(index, now) && now - path.host_asked_at >= settings_.heartbeat / 2) {
    path.host_asked_at = now;
    verdict.ask_host.set(index);
    path.probe_at = std::min(path.probe_at, now);
  }
  if (path.ping_at == kNever) {
    path.ping_at = now;
    verdict.ping.set(index);
  }
  if (active_ == index && path.probe_at == kNever) {
    path.probe_at = now;
    verdict.probe = true;
  }
}

// A probe queues behind the bytes that are out, so the timeout allows for them.
void Health::measure(TimePoint now, const Load& load) {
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
  Commons& commons = *paths_[*active_].commons;
  const bool only_own =
      commons.members <= 1 && commons.allowance_until <= now + kSharedAllowanceLife;
  if (queue >= commons.allowance || now >= commons.allowance_until || only_own) {
    commons.allowance = queue;
    commons.allowance_until = now + kSharedAllowanceLife;
  }
  const Recent& trips = paths_[*active_].round_trips;
  allowance_ =
      std::min(std::max({commons.allowance, trips.median(), 2 * trips.least()}), kAllowanceMax);
}

// The race's rule at a slower pace, for standbys and for an active path that has none.
void Health::doubt(PathIndex index, TimePoint now, Verdict& verdict) {
  Path& path = paths_[index];
  if (path.unanswered_since == kNever) return;
  if (active_ == index && now < peer_vouched_at_ + patience()) return;
  if (path.doubted_at == kNever && witness_at_ >= path.unanswered_since + patience()) {
    path.doubted_at = now;
  }
  if (witness_at_ >= after(path.doubted_at, patience() / 2)) verdict.drop.set(index);
}

void Health::replace_active(TimePoint now, Verdict& verdict) {
  std::optional<PathIndex> best;
  for (PathIndex index = paths_.size(); index-- > 0;) {
    if (paths_[index].up && (ready(index, now) || !best || !ready(*best, now))) best = index;
  }
  verdict.suspended = !best || !ready(*best, now);
  if (best && due(replace_at_, now, verdict.next)) {
    verdict.switch_to = best;
    replace_at_ = now + (verdict.suspended ? patience() : 4 * settings_.floor);
    due(replace_at_, now, verdict.next);
  }
}

}  // namespace dts::policy
