// When steering returns to a better path.
#include <algorithm>

#include "policy/due.h"
#include "policy/selector/path_selector.h"
#include "policy/selector/steering_limits.h"

namespace dts::policy {
namespace {

using namespace std::chrono_literals;

// Every fourth of a probation's probes is longer than any packet, to find a hop with a small MTU.
constexpr std::size_t kFullProbeBytes = 16 << 10;
// The probes alone carry this much, so a lighter load needs no reading.
constexpr double kProvenBytesPerSecond = 64 << 10;
// A path that was left as dead must measure at least this part of what the connection needs. The
// margin is wide, since filler is slower than one-sided transfers and competes with the load.
constexpr double kRateMargin = 0.25;
// After poor readings for this many longest hold-downs, the connection tries the path anyway. It
// waits much longer while the readings are far too poor for a shortage of CPU to explain.
constexpr int kHoldDownsBeforeReturn = 2;
constexpr int kHoldDownsBeforeHopelessReturn = 32;
constexpr unsigned kReturnBackoffsMax =
    3;  // Each return that proves wrong makes it four times as long.
constexpr double kSettledMargin = 0.6;  // After kPoorReadingsToSettle.
// An idle path answers more slowly than a busy one.
constexpr Duration kWakeUpTime = 1ms;

}  // namespace

void PathSelector::fail_back(TimePoint now, SelectorActions& actions) {
  for (PathIndex index = 0; index < *active_; ++index) {
    Path& path = paths_[index];
    if (actions.redial[index] || !proven(index, now, actions)) continue;
    if (!path.congested_at && rate_needed(path, now) < kProvenBytesPerSecond) {
      stop_gauging(path);
      return move(index, Cause::kFailback, actions);
    }
    // An idle link passes probes however hard it is throttled.
    const auto share = share_of(index, now, actions);
    if (!share) continue;
    if (has_recovered(index, *share, now)) {
      path.forced_returns = 0;
      return move(index, Cause::kFailback, actions);
    }
    path.poor_since = std::min(path.poor_since, now);
    if (return_is_overdue(path, *share, now)) {
      // If the path is still slow, the connection will leave it again for congestion.
      ++path.forced_returns;
      path.congestion.assume(latest_);
      return move(index, Cause::kFailback, actions);
    }
    on_poor_reading(index, now);
    actions.next = now;  // Its probes go on.
    if (path.poor_readings % 8 == 0) actions.redial.set(index);
  }
}

// The least rate at which a path that was left is worth returning to.
double PathSelector::rate_needed(const Path& path, TimePoint now) const {
  const double present = bytes_per_s(now);
  if (const auto& before = path.congested_at) {
    return std::min({kGainPromised * before->bytes_per_s,
                     (before->bytes_per_s + path.calm.bytes_per_s) / 2,
                     present != 0 ? present : 1e30});
  }
  if (!path.rate_in_doubt) return 0;
  // The path may be slower than the fallback by nature, or the load may have grown since.
  const double usual = path.congestion.usual().bytes_per_s;
  if (present == 0 || usual == 0) return kRateMargin * std::max(present, usual);
  return kRateMargin * std::clamp(usual, present / 4, present);
}

// On a host that is short of CPU a healthy path can measure slow for ever. Only real traffic tells.
bool PathSelector::return_is_overdue(const Path& path, const BandwidthSample& share,
                                     TimePoint now) const {
  const bool hopeless =
      share.bytes_per_s < rate_needed(path, now) * (path.congested_at ? 1 : 0.25) ||
      (path.congested_at && share.round_trip > 4 * (latest_.delay + kWakeUpTime));
  const int hold_downs = hopeless ? kHoldDownsBeforeHopelessReturn : kHoldDownsBeforeReturn;
  const Duration wait = std::max(hold_down_.first, hold_down_.longest) *
                        (hold_downs << 2 * std::min(path.forced_returns, kReturnBackoffsMax));
  return now - path.poor_since >= wait * stretch_;
}

// After congestion, its queue must be what it used to be, or shorter than the one here. Otherwise
// the room on it is only what the leavers have made, and their return would drive others off. The
// rate is not divided among those who return, since they are few beside those whom it carried.
bool PathSelector::has_recovered(PathIndex index, const BandwidthSample& share,
                                 TimePoint now) const {
  const Path& path = paths_[index];
  const double needed = rate_needed(path, now);
  if (!path.congested_at) return share.unsaturated || share.bytes_per_s >= needed;
  const Performance& before = *path.congested_at;
  const double present = bytes_per_s(now);
  auto bearable = before.delay * path.foreign_delay / 2;
  if (present != 0) {
    bearable = std::min(bearable, 1.0 * std::max(path.calm.delay + kWakeUpTime, latest_.delay));
  }
  if (path.poor_readings >= kPoorReadingsToSettle) bearable *= kSettledMargin;
  bearable =
      std::max(bearable, std::min(1.1 * path.calm.delay, 0.8 * path.foreign_delay * before.delay));
  // Where the hosts' own turns make up the delay, both paths show it, it varies, and it caps the
  // gauged rate too.
  const bool host_bound = share.unsaturated && share.round_trip < 2 * kAddedDelayMin;
  if (host_bound && present != 0) {
    bearable =
        std::max(bearable, std::min(2.0 * latest_.delay, before.delay * path.foreign_delay / 2));
  }
  return share.round_trip <= bearable && (host_bound || share.bytes_per_s >= needed);
}

// Keeps a path's probes going until it has served its probation.
bool PathSelector::proven(PathIndex index, TimePoint now, SelectorActions& actions) {
  Path& path = paths_[index];
  if (!path.up) return false;
  if (path.gauge) return true;
  if (path.round_at != kNever) return false;
  if (path.hold_down_timer.served(stretch_, now)) {
    if (!path.rate_in_doubt || preference_.kind != PathPreference::Kind::kAuto ||
        now >= path.gauge_again_at)
      return true;
  }
  if (due(path.next_round_at, now, actions.next)) {
    path.next_round_at = now + std::min(kProbeInterval, hold_down_.first / 4);
    actions.full_size[index] = path.rounds++ % 4 == 0;
    start_round(index, actions.full_size[index] ? kFullProbeBytes : 0, now, actions);
    if (path.hold_down_timer.relapsed(hold_down_) && paths_[*active_].round_at == kNever) {
      start_round(*active_, 0, now, actions);
    }
  }
  return false;
}

}  // namespace dts::policy
