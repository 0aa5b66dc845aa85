// When steering returns to a better path.
#include <algorithm>

#include "policy/due.h"
#include "policy/steering.h"
#include "policy/steering_limits.h"

namespace dts::policy {
namespace {

using namespace std::chrono_literals;

// Every fourth of a probation's probes is longer than any packet, to find a hop with a small MTU.
constexpr std::size_t kFullProbeBytes = 16 << 10;
constexpr double kSettledMargin = 0.6;  // After kPoorReadingsToSettle.
// An idle path answers more slowly than a busy one.
constexpr Duration kWakeUpTime = 1ms;

}  // namespace

void Steering::fail_back(TimePoint now, Advice& advice) {
  for (PathIndex index = 0; index < *active_; ++index) {
    Path& path = paths_[index];
    if (advice.redial[index] || !proven(index, now, advice)) continue;
    if (!path.congested_at) return move(index, Cause::kFailback, advice);
    // An idle link passes probes however hard it is throttled.
    const auto share = share_of(index, now, advice);
    if (!share) continue;
    if (has_recovered(index, *share, now)) return move(index, Cause::kFailback, advice);
    on_poor_reading(index, now);
    advice.next = now;  // Its probes go on.
    if (path.poor_readings % 8 == 0) advice.redial.set(index);
  }
}

// Its queue must be what it used to be, or shorter than the one here. Otherwise the room on it is
// only what the leavers have made, and their return would drive others off. The rate is not divided
// among those who return, since they are few beside those whom it carried before.
bool Steering::has_recovered(PathIndex index, const Reading& share, TimePoint now) const {
  const Path& path = paths_[index];
  const Performance& before = path.congested_at.value();
  const double present = bytes_per_s(now);
  const double needed =
      std::min({kGainPromised * before.bytes_per_s,
                (before.bytes_per_s + path.calm.bytes_per_s) / 2, present != 0 ? present : 1e30});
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
bool Steering::proven(PathIndex index, TimePoint now, Advice& advice) {
  Path& path = paths_[index];
  if (!path.up) return false;
  if (path.gauge) return true;
  if (path.round_at != kNever) return false;
  if (path.probation.served(stretch_, now)) {
    if (!path.congested_at || wish_.kind != Wish::Kind::kAuto || now >= path.gauge_again_at)
      return true;
  }
  if (due(path.next_round_at, now, advice.next)) {
    path.next_round_at = now + std::min(kProbeInterval, hold_down_.first / 4);
    start_round(index, path.rounds++ % 4 == 0 ? kFullProbeBytes : 0, now, advice);
    if (path.probation.relapsed(hold_down_) && paths_[*active_].round_at == kNever) {
      start_round(*active_, 0, now, advice);
    }
  }
  return false;
}

}  // namespace dts::policy
