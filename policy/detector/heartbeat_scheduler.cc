#include "policy/detector/heartbeat_scheduler.h"

#include <algorithm>

namespace dts::policy {
namespace {

using namespace std::chrono_literals;

// How often a busy path's round trip is sampled.
constexpr Duration kSampleInterval = 50ms;
// A large group sends its members' own heartbeats in this many batches. Separate wake-ups would
// cost more than the pings, and a single batch would delay the busy connections.
constexpr std::uint32_t kSlots = 64;
constexpr std::uint32_t kSlotStride = 41;  // Odd, so that it reaches every slot.
// From this many members up, standbys are pinged less often. The active path's heartbeat is enough
// to keep a session alive.
constexpr std::uint32_t kHugeGroup = 256;
constexpr std::uint32_t kHugeGroupSlowdown = 4;

}  // namespace

HeartbeatScheduler::HeartbeatScheduler(const DetectorSettings& settings, bool leads,
                                       SharedPathState* group) {
  const Duration interval_max = std::min(settings.session_timeout, settings.pause_timeout) / 4;
  interval_ = std::min(settings.heartbeat, interval_max);
  own_interval_ = std::min(8 * interval_, interval_max);
  if (!leads) {
    // The leader's pings are signs of life for both ends, so the follower's are only a backup.
    interval_ += interval_ / 2;
    own_interval_ += own_interval_ / 2;
  } else if (group != nullptr) {
    const std::uint32_t slot = group->slots_given++ * kSlotStride;
    slot_ = own_interval_ / kSlots * (slot % (kSlots * kHugeGroupSlowdown));
  }
}

TimePoint HeartbeatScheduler::next_ping(const PathLiveness& path, PathRole role, TimePoint now) {
  SharedPathState& shared = *path.shared;
  const TimePoint last = std::max(path.alive_at, path.asked_at);
  shared.last_activity_at = std::max(shared.last_activity_at, last);

  TimePoint at = next_own_heartbeat(path, role, last);
  if (claim_shared_heartbeat(path, now)) at = std::min(at, shared.last_activity_at + interval_);
  if (role == PathRole::kActiveBusy) {
    // In a large busy group a round trip is mostly the wait for the worker, and every ping makes
    // that wait longer.
    const Duration gap_min =
        shared.members >= kLargeGroup ? 8 * path.round_trips.median() : Duration();
    at = std::min(at, path.asked_at + std::max(kSampleInterval, gap_min));
  }
  // A new link is pinged at once, to learn its round trip.
  return path.asked_at == TimePoint{} ? now : at;
}

TimePoint HeartbeatScheduler::next_own_heartbeat(const PathLiveness& path, PathRole role,
                                                 TimePoint last) const {
  const std::uint32_t members = path.shared->members;
  // A standby with a ping outstanding keeps the normal pace. The peer may be paused, and this may
  // be the only path on which its host can answer.
  const bool slowed = members >= kHugeGroup && role == PathRole::kStandby && path.ping_at == kNever;
  const Duration period = own_interval_ * (slowed ? kHugeGroupSlowdown : 1);
  if (members < kLargeGroup || !slot_) return last + period;
  return last + period - (last + *slot_).time_since_epoch() % period;
}

// Whether this connection wakes for the shared heartbeat. In a large group only one member does,
// apart from those that are waiting for an answer.
bool HeartbeatScheduler::claim_shared_heartbeat(const PathLiveness& path, TimePoint now) {
  SharedPathState& shared = *path.shared;
  if (shared.members < kLargeGroup || path.awaits_answer()) return true;
  if (shared.watcher != this && now < shared.watched_until) return false;
  shared.watcher = this;
  shared.watched_until = now + 2 * interval_;
  return true;
}

}  // namespace dts::policy
