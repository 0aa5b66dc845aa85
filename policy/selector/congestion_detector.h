// Tells from delay and goodput whether the active path is congested.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "base/time.h"

namespace dts::policy {

// What a connection has got out of a path.
struct Performance {
  double bytes_per_s = 0;
  Duration delay{};
};

// The active path's state at one moment.
struct Sample {
  bool busy = false;              // Either end is waiting on it.
  std::uint64_t bytes_moved = 0;  // Cumulative, both ways.
  Duration delay{};               // The latest round trip, or the age of the probe if longer.
  std::uint64_t nic_congestion_events =
      0;  // Cumulative congestion marks, pauses and retransmissions.
};

// Cuts samples into windows. A window lasts until something has moved, so a pause of either end,
// however long, spoils only one.
class GoodputSampler {
 public:
  static constexpr Duration kLength = std::chrono::milliseconds(100);

  struct Window {
    Performance performance;
    bool nic_complained = false;
  };

  std::optional<Window> add(TimePoint now, const Sample& sample);
  void restart() { began_at_ = kNever; }

 private:
  TimePoint began_at_ = kNever;
  TimePoint busy_at_{};
  Sample first_;
};

// A bulk flow always queues behind itself, so delay is compared with what this load usually sees on
// this path. Delay alone is no reason: goodput must have fallen too. A slow receiver lowers goodput
// but adds no delay.
class CongestionDetector {
 public:
  void add(const GoodputSampler::Window& window);
  // What to take as usual, if no load has been seen on this path.
  void assume(const Performance& usual) {
    if (usual_.bytes_per_s == 0) usual_ = usual;
  }
  void forget_streak() { streak_ = mild_streak_ = 0; }

  bool congested() const { return streak_ >= kStreakMin; }
  // A fall too small to tell from a busy host, without more evidence.
  bool degraded() const { return mild_streak_ >= kStreakMin; }
  // The best goodput and the least delay of the latest bad windows.
  Performance present() const;
  const Performance& usual() const { return usual_; }

 private:
  static constexpr unsigned kStreakMin = 4;

  void learn(const Performance& seen, double weight);

  Performance usual_;
  unsigned streak_ = 0;
  unsigned mild_streak_ = 0;
  std::array<Performance, kStreakMin> latest_{};
};

}  // namespace dts::policy
