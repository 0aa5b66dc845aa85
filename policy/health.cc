#include "policy/health.h"

#include <algorithm>
#include <utility>

namespace dts::policy {
namespace {

using namespace std::chrono_literals;
using Seconds = std::chrono::duration<double>;

// How often a busy path's round trip is sampled.
constexpr Duration kSampleInterval = 50ms;
// Assumed until a rate is measured, and the least ever assumed.
constexpr double kBytesPerSecondMin = 4e6;
constexpr Duration kRateWindow = 10ms;
constexpr Duration kAllowanceMax = 1s;
constexpr Duration kSuspendAfterMin = 200ms;
constexpr Duration kPatienceMin = 500ms;

// Whether `at` has come. If not, the verdict asks for a tick then.
bool due(TimePoint at, TimePoint now, Verdict& verdict) {
  if (now >= at) return true;
  verdict.next = std::min(verdict.next, at);
  return false;
}

}  // namespace

Health::Health(const HealthSettings& settings, std::size_t paths, bool leads, TimePoint now)
    : settings_(settings), paths_(paths), peer_at_(now), witness_at_(now) {
  settings_.heartbeat = std::min(settings_.heartbeat, settings_.session_timeout / 4);
  // The leader's heartbeat serves both ends, so the follower's only backs it up.
  if (!leads) settings_.heartbeat += settings_.heartbeat / 2;
}

void Health::on_up(PathIndex path, TimePoint now) {
  paths_[path] = {.up = true, .alive_at = now};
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
  sampled_at_ = kNever;
}

void Health::on_pong(PathIndex index, TimePoint now) {
  Path& path = paths_[index];
  if (path.ping_at == kNever) return;
  path.round_trips.add(now - path.ping_at);
  path.ponged_at = now;
  path.ponged_ping_at = path.ping_at;
  path.ping_at = kNever;
}

void Health::on_probe_answered(PathIndex index, TimePoint now) {
  paths_[index].alive(now);
  paths_[index].probe_at = kNever;
}

bool Health::ready(PathIndex index, TimePoint now) const {
  const Path& path = paths_[index];
  return path.up && now < after(path.unanswered_since, patience());
}

Duration Health::patience() const { return std::max(kPatienceMin, 4 * timeout()); }

Verdict Health::tick(TimePoint now, const Load& load) {
  // Time for which this end itself was stopped is not held against the peer.
  if (now > after(tick_due_, settings_.heartbeat)) {
    peer_at_ = std::min(now, peer_at_ + (now - tick_due_));
  }
  if (active_ && paths_[*active_].unanswered_since == kNever) race_ = Race::kCalm;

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
  verdict.expired = due(after(peer_at_, settings_.session_timeout), now, verdict);
  tick_due_ = verdict.next;
  return verdict;
}

void Health::ask(PathIndex index, TimePoint now, Verdict& verdict) {
  Path& path = paths_[index];
  path.asked_at = now;
  if (path.unanswered_since == kNever) {
    path.unanswered_since = now;
    path.doubted_at = kNever;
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
  const Recent& trips = paths_[*active_].round_trips;
  allowance_ = std::min(std::max({queue, trips.median(), 2 * trips.least()}), kAllowanceMax);
}

void Health::beat(PathIndex index, TimePoint now, const Load& load, Verdict& verdict) {
  const Path& path = paths_[index];
  TimePoint at = std::max(path.alive_at, path.asked_at) + settings_.heartbeat;
  if (active_ == index && load.busy) at = std::min(at, path.asked_at + kSampleInterval);
  // A new path is asked at once, to learn its round trip.
  if (path.asked_at == TimePoint{} || due(at, now, verdict)) {
    ask(index, now, verdict);
    due(now + (active_ == index ? timeout() : settings_.heartbeat), now, verdict);
  }
}

// The race's rule at a slower pace, for standbys and for an active path that has none.
void Health::doubt(PathIndex index, TimePoint now, Verdict& verdict) {
  Path& path = paths_[index];
  if (path.unanswered_since == kNever) return;
  if (path.doubted_at == kNever && witness_at_ >= path.unanswered_since + patience()) {
    path.doubted_at = now;
  }
  if (witness_at_ >= after(path.doubted_at, patience() / 2)) verdict.drop.set(index);
}

void Health::race(TimePoint now, const Load& load, Verdict& verdict) {
  if (race_ == Race::kCalm) {
    const Path& active = paths_[*active_];
    TimePoint since = active.unanswered_since;
    if (load.busy) since = std::min(since, std::max(active.alive_at, load.busy_since));
    if (!due(after(since, timeout()), now, verdict)) return;
    race_ = Race::kFirstRound;
    race_at_ = round_at_ = now;
    grace_repeated_ = false;
    ask(*active_, now, verdict);
  }
  if (race_ == Race::kGrace) {
    if (!due(round_at_, now, verdict)) return;
    // A grace that this host slept through gave the path no chance.
    if (now > round_at_ + grace() && !std::exchange(grace_repeated_, true)) {
      return begin_grace(now, verdict);
    }
    race_ = Race::kSecondRound;
    round_at_ = now;
  }
  run_round(now, verdict);
}

void Health::run_round(TimePoint now, Verdict& verdict) {
  std::optional<PathIndex> best;
  bool answered = false;
  for (PathIndex index = 0; index < paths_.size(); ++index) {
    const Path& path = paths_[index];
    if (!path.up || active_ == index) continue;
    if (!best && path.ponged_at > race_at_) best = index;
    if (race_ == Race::kFirstRound ? path.ponged_at > race_at_ : path.ponged_ping_at >= round_at_) {
      answered = true;
    } else if (path.ping_at == kNever) {
      ask(index, now, verdict);
    }
  }
  if (!answered) {
    const Duration suspend_after = std::max(kSuspendAfterMin, 2 * timeout());
    verdict.suspended = due(round_at_ + suspend_after, now, verdict);
    if (!verdict.suspended) due(now + timeout(), now, verdict);
    return;
  }
  // A slow second answer means that the peer paused, perhaps for the whole grace.
  if (race_ == Race::kSecondRound &&
      (now <= round_at_ + grace() || std::exchange(grace_repeated_, true))) {
    verdict.switch_to = best;
  }
  begin_grace(now, verdict);
}

void Health::begin_grace(TimePoint now, Verdict& verdict) {
  race_ = Race::kGrace;
  round_at_ = now + grace();
  due(round_at_, now, verdict);
}

void Health::replace_active(TimePoint now, Verdict& verdict) {
  std::optional<PathIndex> best;
  for (PathIndex index = paths_.size(); index-- > 0;) {
    if (paths_[index].up && (ready(index, now) || !best || !ready(*best, now))) best = index;
  }
  verdict.suspended = !best || !ready(*best, now);
  if (best && due(replace_at_, now, verdict)) {
    verdict.switch_to = best;
    replace_at_ = now + (verdict.suspended ? patience() : 4 * settings_.floor);
    due(replace_at_, now, verdict);
  }
}

}  // namespace dts::policy
