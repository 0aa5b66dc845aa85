// The race between a silent active path and its standbys.
#include <algorithm>
#include <utility>

#include "policy/detector/failure_detector.h"
#include "policy/detector/health_limits.h"
#include "policy/due.h"

namespace dts::policy {
namespace {

using namespace std::chrono_literals;

// A verdict waits this long after the pause counters last rose, but no longer than the cap in all.
constexpr Duration kPauseMemory = 150ms;
constexpr Duration kPauseStretchMax = 500ms;

}  // namespace

TimePoint FailureDetector::race_start(const Load& load) const {
  const Path& active = paths_[*active_];
  TimePoint since = active.unanswered_since;
  if (load.busy) since = std::min(since, std::max(active.alive_at, load.busy_since));
  // This wait and the grace add up to the floor. But work that is held up by something else, such
  // as a slow receiver, would then draw twice the probes.
  const Duration wait = load.busy && raced_at_bytes_ != load.bytes_moved ? grace() : timeout();
  // While a crowd hears from the path, one member's silence is most likely its wait for a turn.
  if (active.shared->members >= kLargeGroup) {
    since = std::clamp(active.shared->heard_at, since, after(since, 2 * wait));
  }
  return after(since, wait);
}

void FailureDetector::race(TimePoint now, const Load& load, DetectorActions& actions) {
  if (race_ == Race::kCalm) {
    if (!due(race_start(load), now, actions.next)) return;
    raced_at_bytes_ = load.bytes_moved;
    race_ = Race::kFirstRound;
    race_at_ = round_at_ = now;
    grace_repeated_ = false;
    ask(*active_, now, actions);
  }
  if (race_ == Race::kGrace) {
    if (!due(round_at_, now, actions.next)) return;
    // A grace that this host slept through gave the path no chance.
    if (now > round_at_ + grace() && !std::exchange(grace_repeated_, true)) {
      return begin_grace(now, actions);
    }
    race_ = Race::kSecondRound;
    round_at_ = now;
  }
  run_round(now, actions);
}

void FailureDetector::run_round(TimePoint now, DetectorActions& actions) {
  std::optional<PathIndex> best;
  bool answered = false;
  for (PathIndex index = 0; index < paths_.size(); ++index) {
    const Path& path = paths_[index];
    if (!path.up || active_ == index) continue;
    if (!best && path.ponged_at > race_at_) best = index;
    if (race_ == Race::kFirstRound ? path.ponged_at > race_at_ : path.ponged_ping_at >= round_at_) {
      answered = true;
    } else if (path.ping_at == kNever) {
      ask(index, now, actions);
    }
  }
  if (!answered) {
    const Duration suspend_after = std::max(kSuspendAfterMin, 2 * timeout());
    actions.suspended = due(round_at_ + suspend_after, now, actions.next);
    if (!actions.suspended) due(now + timeout(), now, actions.next);
    return;
  }
  // A slow second answer means that the peer paused, perhaps for the whole grace.
  const bool flow_controlled =
      now < nic_paused_at_ + kPauseMemory && now < race_at_ + kPauseStretchMax;
  if (race_ == Race::kSecondRound && !flow_controlled && peer_vouched_at_ < round_at_ &&
      (now <= round_at_ + grace() || std::exchange(grace_repeated_, true))) {
    actions.switch_to = best;
  }
  begin_grace(now, actions);
}

void FailureDetector::begin_grace(TimePoint now, DetectorActions& actions) {
  race_ = Race::kGrace;
  round_at_ = now + grace();
  due(round_at_, now, actions.next);
}

}  // namespace dts::policy
