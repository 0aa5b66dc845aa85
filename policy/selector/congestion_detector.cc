#include "policy/selector/congestion_detector.h"

#include <algorithm>

namespace dts::policy {

std::optional<GoodputSampler::Window> GoodputSampler::add(TimePoint now, const Sample& sample) {
  // A gap between two requests is part of a window, but an idle period is not.
  if (!sample.busy && now - busy_at_ > kLength) began_at_ = kNever;
  if (sample.busy) busy_at_ = now;
  std::optional<Window> window;
  if (began_at_ != kNever) {
    if (now - began_at_ < kLength || sample.bytes_moved <= first_.bytes_moved) return std::nullopt;
    const double seconds = std::chrono::duration<double>(now - began_at_).count();
    window = {
        {static_cast<double>(sample.bytes_moved - first_.bytes_moved) / seconds, sample.delay},
        first_.nic_congestion_events != 0 &&
            sample.nic_congestion_events > first_.nic_congestion_events};
  } else if (!sample.busy) {
    return std::nullopt;
  }
  began_at_ = now;
  first_ = sample;
  return window;
}

void CongestionDetector::add(const GoodputSampler::Window& window) {
  const Performance& seen = window.performance;
  if (usual_.bytes_per_s == 0) return learn(seen, 1);
  // The NIC's counters cover the whole port, so they prove nothing about this connection. They
  // only make a smaller fall in goodput count as congestion.
  const double fall = window.nic_congested ? 2 : 3;
  const auto worse = [&](double more_delay, double less_goodput) {
    return seen.delay >= more_delay * usual_.delay &&
           seen.bytes_per_s * less_goodput <= usual_.bytes_per_s;
  };
  streak_ = worse(2, fall) ? streak_ + 1 : 0;
  if (worse(1.2, 1.3)) {
    bad_windows_[mild_streak_++ % kStreakMin] = seen;
    // Bad windows count for little, but a lasting change does become usual in the end.
    return learn(seen, streak_ != 0 ? 1.0 / 512 : 1.0 / 64);
  }
  mild_streak_ = 0;
  learn(seen, 1.0 / 8);
}

void CongestionDetector::learn(const Performance& seen, double weight) {
  usual_.bytes_per_s += (seen.bytes_per_s - usual_.bytes_per_s) * weight;
  // A host's pause gives one huge delay. Without a cap, it would raise the usual delay enough to
  // hide congestion for a long time.
  const Duration delay =
      weight < 1 ? std::min(seen.delay, 8 * usual_.delay + Duration(1000)) : seen.delay;
  usual_.delay += std::chrono::duration_cast<Duration>((delay - usual_.delay) * weight);
}

Performance CongestionDetector::recent() const {
  Performance best{0, kForever};
  for (const Performance& seen : bad_windows_) {
    best = {std::max(best.bytes_per_s, seen.bytes_per_s), std::min(best.delay, seen.delay)};
  }
  return best;
}

}  // namespace dts::policy
