// Two hosts on a Fabric, with a clock of their own and no core.
#pragma once

#include <algorithm>
#include <array>
#include <functional>
#include <utility>
#include <vector>

#include "tests/sim/fabric.h"

namespace dts::sim {

class HostPair {
 public:
  explicit HostPair(const Hop& each = {}, std::vector<std::size_t> routes = {0},
                    std::uint64_t seed = 1)
      : fabric(now, seed, each, std::move(routes)) {}

  template <typename Condition>
  [[nodiscard]] bool run_until(Condition holds, Duration limit = 10s) {
    const TimePoint end = now + limit;
    while (!holds()) {
      if (!step(end)) return false;
    }
    return true;
  }
  void run_for(Duration time) {
    for (const TimePoint end = now + time; step(end);) {
    }
  }
  void pause(Side side, Duration time) { busy_until_[side] = now + time; }

  TimePoint now = Network::kStart;
  Fabric fabric;
  Duration poll_time = 5us;                      // What arrives meanwhile makes a batch.
  std::array<std::function<void()>, 2> on_poll;  // By side: what its application then does.

 private:
  TimePoint turn_at(Side side) const { return std::max(fabric.news_at(side), busy_until_[side]); }

  bool step(TimePoint limit) {
    const Side side = turn_at(kClient) <= turn_at(kServer) ? kClient : kServer;
    now = std::clamp(turn_at(side), now, limit);
    if (now == limit) return false;
    busy_until_[side] = now + poll_time;
    fabric.poll(side);
    if (on_poll[side]) on_poll[side]();
    return true;
  }

  std::array<TimePoint, 2> busy_until_{};
};

}  // namespace dts::sim
