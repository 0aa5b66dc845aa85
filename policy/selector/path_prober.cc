// How steering measures a standby, and shares the reading among neighbours.
#include <algorithm>

#include "policy/due.h"
#include "policy/selector/path_selector.h"
#include "policy/selector/steering_limits.h"

namespace dts::policy {
namespace {

using namespace std::chrono_literals;

constexpr Duration kReadingLife = 250ms;
constexpr Duration kGaugeTimeMax = 2s;
constexpr Duration kGaugeAgainMin = 250ms;
constexpr Duration kGaugeAgainMax = 2s;

}  // namespace

// A path's reading, once there is a fresh one with room for this connection. Only a few move on
// each reading, so that the next one shows what they did.
std::optional<BandwidthSample> PathSelector::share_of(PathIndex index, TimePoint now,
                                                      SelectorActions& actions) {
  Path& path = paths_[index];
  SharedPathState& shared = *path.shared;
  if (now < shared.read_at + kReadingLife) {
    stop_gauging(path);
    // Those that left a dead path all had room on it.
    const bool after_failure = path.rate_in_doubt && !path.congested_at && index < *active_;
    if (!after_failure && shared.movers > shared.members / 16) {
      due(shared.read_at + kReadingLife, now, actions.next);
      return std::nullopt;
    }
    return shared.reading;
  }
  if (path.round_at != kNever) return std::nullopt;
  if (path.gauge && now >= shared.gauging_until) {
    // Too slow to measure. To start again at once would keep it full of filler.
    stop_gauging(path);
    return BandwidthSample{kGaugeTimeMax, 1};
  }
  if (!path.gauge) {
    if (now < shared.gauging_until) {
      due(now + kProbeInterval, now, actions.next);
      return std::nullopt;
    }
    shared.gauging_until = now + kGaugeTimeMax;
    path.gauge.emplace();
  }
  start_round(index, path.gauge->round_bytes(), now, actions);
  return std::nullopt;
}

void PathSelector::on_poor_reading(PathIndex index, TimePoint now) {
  Path& path = paths_[index];
  const Duration wait =
      std::min(kGaugeAgainMin * (1 << std::min(path.poor_readings++, 8U)), kGaugeAgainMax);
  path.gauge_again_at = now + std::chrono::duration_cast<Duration>(wait * stretch_);
}

void PathSelector::stop_gauging(Path& path) {
  if (!path.gauge) return;
  path.gauge.reset();
  path.shared->gauging_until = {};
}

}  // namespace dts::policy
