// Tells from delay and goodput whether the active path is congested.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "base/time.h"

namespace dts::policy {

// The goodput and the delay that a connection gets from a path.
struct Performance {
  double bytes_per_s = 0;
  Duration delay{};
};

// The active path's state at one moment.
struct Sample {
  bool busy = false;              // Either end is waiting for the path.
  std::uint64_t bytes_moved = 0;  // Cumulative, both ways.
  Duration delay{};               // The latest round trip, or the age of the probe if longer.
  // Cumulative congestion marks, pauses and retransmissions; 0 when unknown.
  std::uint64_t nic_congestion_events = 0;
};

// Cuts samples into windows of at least kLength. A window stays open until some bytes have moved,
// so a pause of either host, however long, spoils only one window. TrafficMonitor owns it.
class GoodputSampler {
 public:
  static constexpr Duration kLength = std::chrono::milliseconds(100);

  struct Window {
    Performance performance;
    bool nic_congested = false;  // The NIC's congestion counters rose.
  };

  std::optional<Window> add(TimePoint now, const Sample& sample);
  void restart() { began_at_ = kNever; }

 private:
  TimePoint began_at_ = kNever;
  TimePoint busy_at_{};
  Sample first_;
};

// A path is congested if, for several windows in a row, its delay is well above the usual and its
// goodput is well below. Neither sign is enough alone: a heavier load adds delay, and a slow
// receiver lowers goodput. "Usual" is a moving average for this connection on this path, because a
// bulk flow always queues behind itself. TrafficMonitor owns one for each path.
class CongestionDetector {
 public:
  void add(const GoodputSampler::Window& window);
  // Sets what is usual, unless load has already been seen on this path.
  void assume(const Performance& usual) {
    if (usual_.bytes_per_s == 0) usual_ = usual;
  }
  void forget_streak() { streak_ = mild_streak_ = 0; }

  bool congested() const { return streak_ >= kStreakMin; }
  // Whether there is at least a mild fall, which a busy host could also cause.
  bool degraded() const { return mild_streak_ >= kStreakMin; }
  // The best goodput and the least delay of the latest bad windows.
  Performance recent() const;
  const Performance& usual() const { return usual_; }

 private:
  static constexpr unsigned kStreakMin = 4;

  void learn(const Performance& seen, double weight);

  Performance usual_;
  unsigned streak_ = 0;
  unsigned mild_streak_ = 0;
  std::array<Performance, kStreakMin> bad_windows_{};
};

}  // namespace dts::policy
