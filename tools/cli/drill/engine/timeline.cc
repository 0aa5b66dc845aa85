#include "tools/cli/drill/engine/timeline.h"

#include <utility>

#include "tools/cli/text/figures.h"

namespace dts::drill {
namespace {

// Rates keep their totals. Latencies keep the worse of the two, so that no spike is lost.
void merge_neighbours(std::vector<Point>& points) {
  Duration began{};
  for (std::size_t i = 0; i < points.size() / 2; ++i) {
    const Point& first = points[2 * i];
    Point both = std::move(points[2 * i + 1]);
    const double share = cli::in_seconds(first.at - began) / cli::in_seconds(both.at - began);
    both.bytes_per_s += (first.bytes_per_s - both.bytes_per_s) * share;
    both.ops_per_s += (first.ops_per_s - both.ops_per_s) * share;
    for (auto& [path, rate] : both.striped_bytes_per_s) rate *= 1 - share;
    for (const auto& [path, rate] : first.striped_bytes_per_s)
      both.striped_bytes_per_s[path] += rate * share;
    both.latency_p50 = std::max(first.latency_p50, both.latency_p50);
    both.latency_max = std::max(first.latency_max, both.latency_max);
    began = both.at;
    points[i] = std::move(both);
  }
  points.resize(points.size() / 2);
}

}  // namespace

void Timeline::add(const control::Sample& sample) {
  operations_ += sample.operations;
  bytes_ += sample.bytes;
  for (const auto& [path, bytes] : sample.striped)
    striped_bytes_[path] += static_cast<double>(bytes);
  for (const Duration latency : sample.latencies) {
    if (!latencies_) latencies_ = std::make_unique<load::Histogram>();
    latencies_->add(latency);
  }
}

void Timeline::advance(Duration elapsed, const TargetConnections& connections,
                       std::vector<Point>& points) {
  if (elapsed - began_ < interval_) return;
  const double length = cli::in_seconds(elapsed - began_);
  began_ = elapsed;
  Point point{.at = elapsed,
              .bytes_per_s = static_cast<double>(std::exchange(bytes_, 0)) / length,
              .ops_per_s = static_cast<double>(std::exchange(operations_, 0)) / length,
              .connections_on = connections.count_by_path()};
  point.striped_bytes_per_s = std::exchange(striped_bytes_, {});
  for (auto& [path, rate] : point.striped_bytes_per_s) rate /= length;
  if (const auto latencies = std::move(latencies_)) {
    point.latency_p50 = latencies->quantile(0.5);
    point.latency_max = latencies->max();
  }
  points.push_back(std::move(point));
  if (points.size() == kPointsMax) {
    merge_neighbours(points);
    interval_ *= 2;
  }
}

}  // namespace dts::drill
