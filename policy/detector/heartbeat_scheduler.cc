// When each path is probed while nothing is in doubt.
#include <algorithm>

#include "policy/detector/failure_detector.h"
#include "policy/detector/health_limits.h"
#include "policy/due.h"

namespace dts::policy {
namespace {

using namespace std::chrono_literals;

// How often a busy path's round trip is sampled.
constexpr Duration kSampleInterval = 50ms;
// A crowd spreads its own heartbeats over a few slots. A wake-up costs more than a ping, and all
// pings at once would hold up the busy ones.
constexpr std::uint32_t kSlots = 64;
constexpr std::uint32_t kSlotStride = 41;  // Odd, so that it reaches every slot.
// So many probe their standbys more rarely. It is the active path that keeps a session alive.
constexpr std::uint32_t kHugeGroup = 256;
constexpr std::uint32_t kThrongStandbyStretch = 4;

}  // namespace

FailureDetector::FailureDetector(const DetectorSettings& settings,
                                 std::span<SharedPathState* const> paths, bool leads, TimePoint now)
    : settings_(settings), paths_(paths.size()), peer_at_(now), peer_alive_at_(now) {
  const Duration beat_max = std::min(settings_.session_timeout, settings_.pause_timeout) / 4;
  settings_.heartbeat = std::min(settings_.heartbeat, beat_max);
  // The leader's heartbeat serves both ends, so the follower's only backs it up.
  shared_heartbeat_ = std::min(8 * settings_.heartbeat, beat_max);
  if (!leads) {
    settings_.heartbeat += settings_.heartbeat / 2;
    shared_heartbeat_ += shared_heartbeat_ / 2;
  } else if (!paths.empty()) {
    const std::uint32_t slot = paths[0]->slots_given++ * kSlotStride;
    slot_ = shared_heartbeat_ / kSlots * (slot % (kSlots * kThrongStandbyStretch));
  }
  for (PathIndex index = 0; index < paths.size(); ++index) paths_[index].shared = paths[index];
}

void FailureDetector::beat(PathIndex index, TimePoint now, const Load& load,
                           DetectorActions& actions) {
  const Path& path = paths_[index];
  const TimePoint own = std::max(path.alive_at, path.asked_at);
  TimePoint& shared = path.shared->tended_at;
  shared = std::max(shared, own);
  path.shared->heard_at = std::max(path.shared->heard_at, path.alive_at);
  TimePoint at = own_beat_after(own, index);
  if (watches(path, now)) at = std::min(at, shared + settings_.heartbeat);
  if (active_ == index && (load.busy || load.peer_busy)) {
    // A busy crowd's round trips are mostly the wait for its worker, to which each sample adds.
    const Duration least = path.shared->members >= kLargeGroup ? 8 * round_trip(index) : Duration();
    at = std::min(at, path.asked_at + std::max(kSampleInterval, least));
  }
  // A new path is asked at once, to learn its round trip.
  if (path.asked_at == TimePoint{} || due(at, now, actions.next)) {
    ask(index, now, actions);
    due(now + (active_ == index ? timeout() : settings_.heartbeat), now, actions.next);
  }
}

TimePoint FailureDetector::own_beat_after(TimePoint last, PathIndex index) const {
  const std::uint32_t members = paths_[index].shared->members;
  // While the peer is paused, a standby may be the only path on which its host can answer.
  const bool rarely = members >= kHugeGroup && active_ != index && paths_[index].ping_at == kNever;
  const Duration interval = shared_heartbeat_ * (rarely ? kThrongStandbyStretch : 1);
  if (members < kLargeGroup || !slot_) return last + interval;
  return last + interval - (last + *slot_).time_since_epoch() % interval;
}

bool FailureDetector::watches(const Path& path, TimePoint now) {
  SharedPathState& shared = *path.shared;
  if (shared.members < kLargeGroup || path.unanswered_since != kNever) return true;
  if (shared.watcher != this && now < shared.watched_until) return false;
  shared.watcher = this;
  shared.watched_until = now + 2 * settings_.heartbeat;
  return true;
}

}  // namespace dts::policy
