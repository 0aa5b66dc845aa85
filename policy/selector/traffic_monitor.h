// Measures paths by watching the connection's own traffic on them.
#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "base/time.h"
#include "policy/path_index.h"
#include "policy/rtt_filter.h"
#include "policy/selector/congestion_detector.h"

namespace dts::policy {

// What the connection's traffic has shown about one path, over all the times that it was active.
struct TrafficHistory {
  CongestionDetector congestion;
  RttFilter usual_delays;  // The latest values of congestion.usual().delay.

  // An episode is a period of congestion, with any short gaps in it. The baseline is what was usual
  // before the latest episode began.
  Performance baseline;
  TimePoint episode_until{};

  // Set while the connection is away because of congestion: what the path gave when it was left.
  std::optional<Performance> when_left;
  // The fraction of that delay which was not this connection's own queue, or 1 if unknown.
  double external_delay_fraction = 1;
  // Until this time, the connection counts as having just returned after congestion.
  TimePoint settling_until{};
};

// Cuts the active path's samples into windows, and keeps each path's history for CongestionPolicy
// and FailbackPolicy to read. PathSelector owns it, and calls it on the worker's thread.
class TrafficMonitor {
 public:
  explicit TrafficMonitor(std::size_t path_count) : paths_(path_count) {}

  // Returns whether the sample completed a window, which latest() then describes.
  bool add(PathIndex active, TimePoint now, const Sample& sample);
  // The connection is holding its work back, so the current window says nothing about the path.
  void discard_window() { sampler_.restart(); }

  // The connection has left `path` because of congestion.
  void on_left_congested(PathIndex path);
  void on_entered(PathIndex path, TimePoint now);
  void set_external_delay_fraction(PathIndex path, double fraction) {
    paths_[path].external_delay_fraction = fraction;
  }
  // Takes the latest window as usual for `path`, if that has never carried load. Otherwise a slow
  // path would become its own standard, and never count as congested.
  void expect_latest_on(PathIndex path) { paths_[path].congestion.assume(latest_); }

  const TrafficHistory& history(PathIndex path) const { return paths_[path]; }
  const Performance& latest() const { return latest_; }
  // The goodput of the latest window, or zero if the connection has since been idle.
  double bytes_per_s(TimePoint now) const {
    return now - latest_at_ < 10 * GoodputSampler::kLength ? latest_.bytes_per_s : 0;
  }

 private:
  void add_window(TrafficHistory& path, const GoodputSampler::Window& window, TimePoint now);

  std::vector<TrafficHistory> paths_;
  GoodputSampler sampler_;
  Performance latest_;
  TimePoint latest_at_{};
};

}  // namespace dts::policy
