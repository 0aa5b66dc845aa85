// Growing, jittered waits between tries, so that many connections do not retry in step.
#pragma once

#include <algorithm>
#include <chrono>
#include <utility>

#include "base/time.h"
#include "dts/context/secrets.h"

namespace dts::runtime {

// Exponential backoff. Each wait is random, between half of the current step and all of it.
class Backoff {
 public:
  Duration next() {
    const Duration wait = std::exchange(wait_, std::min<Duration>(2 * wait_, kLongest));
    return wait / 2 + Duration(random_u64() % static_cast<std::uint64_t>(wait.count() / 2));
  }
  void reset() { wait_ = kFirst; }

 private:
  static constexpr Duration kFirst = std::chrono::milliseconds(10);
  static constexpr Duration kLongest = std::chrono::milliseconds(800);

  Duration wait_ = kFirst;
};

// One dial's time limit. It is short, because a new dial gets through sooner than the network
// stack's own slow retries do.
inline constexpr Duration kDialTimeout = std::chrono::seconds(2);
// How often a listener that has died with its device or interface is opened again.
inline constexpr Duration kReviveInterval = std::chrono::milliseconds(500);

}  // namespace dts::runtime
