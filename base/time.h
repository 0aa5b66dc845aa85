// The time types. Code that must not read a clock takes a TimePoint named `now`.
#pragma once

#include <chrono>

namespace dts {

using Clock = std::chrono::steady_clock;
using Duration = std::chrono::nanoseconds;
using TimePoint = std::chrono::time_point<Clock, Duration>;

inline constexpr TimePoint kNever = TimePoint::max();
inline constexpr Duration kForever = Duration::max();

// `now + wait`, stopping at kNever instead of overflowing.
constexpr TimePoint after(TimePoint now, Duration wait) {
  return wait >= kNever - now ? kNever : now + wait;
}

}  // namespace dts
