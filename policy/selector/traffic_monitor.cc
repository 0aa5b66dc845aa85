#include "policy/selector/traffic_monitor.h"

#include <algorithm>
#include <utility>

namespace dts::policy {
namespace {

using namespace std::chrono_literals;

// Congestion that comes back within this time belongs to the same episode, and keeps its baseline.
constexpr Duration kEpisodeGapMax = 5min;
constexpr Duration kMildEpisodeGapMax = 2s;
constexpr Duration kSettlingTime = 30s;

}  // namespace

bool TrafficMonitor::add(PathIndex active, TimePoint now, const Sample& sample) {
  const auto window = sampler_.add(now, sample);
  if (window) add_window(paths_[active], *window, now);
  if (!sample.busy && bytes_per_s(now) == 0) paths_[active].congestion.forget_streak();
  return window.has_value();
}

void TrafficMonitor::add_window(TrafficHistory& path, const GoodputSampler::Window& window,
                                TimePoint now) {
  latest_ = window.performance;
  latest_at_ = now;
  path.congestion.add(window);
  path.usual_delays.add(path.congestion.usual().delay);
  if (!path.congestion.degraded()) return;
  if (now >= path.episode_until) {
    // The first bad windows have already raised the usual delay, so take its recent minimum.
    path.baseline = {path.congestion.usual().bytes_per_s, path.usual_delays.least()};
  }
  const Duration gap_max = path.congestion.congested() ? kEpisodeGapMax : kMildEpisodeGapMax;
  path.episode_until = std::max(path.episode_until, now + gap_max);
}

void TrafficMonitor::on_left_congested(PathIndex index) {
  paths_[index].when_left = paths_[index].congestion.recent();
}

void TrafficMonitor::on_entered(PathIndex index, TimePoint now) {
  TrafficHistory& path = paths_[index];
  if (std::exchange(path.when_left, std::nullopt)) {
    path.settling_until = now + kSettlingTime;
    path.episode_until = std::max(path.episode_until, path.settling_until);
  }
  path.congestion.forget_streak();
  sampler_.restart();
}

}  // namespace dts::policy
