// Turns samples into the points of a plot, in bounded space however long the drill runs.
#pragma once

#include <memory>

#include "tools/cli/drill/engine/target_connections.h"
#include "tools/cli/drill/outcome.h"
#include "tools/cli/load/histogram.h"

namespace dts::drill {

// Sums the samples of the current interval. The Evaluator owns it, and keeps the finished points.
class Timeline {
 public:
  // At this many points, adjacent pairs are merged and the interval doubles.
  static constexpr std::size_t kPointsMax = 2048;

  void add(const control::Sample& sample);
  // Adds a point to `points` if one is due.
  void advance(Duration elapsed, const TargetConnections& connections, std::vector<Point>& points);

 private:
  Duration interval_ = std::chrono::milliseconds(100);
  Duration began_{};
  std::uint64_t operations_ = 0;
  std::uint64_t bytes_ = 0;
  std::map<std::string, double> striped_bytes_;  // By path.
  std::unique_ptr<load::Histogram> latencies_;   // Null while there are none.
};

}  // namespace dts::drill
