// How a policy waits without a timer.
#pragma once

#include <algorithm>

#include "base/time.h"

namespace dts::policy {

// Whether `at` has come. If not, brings `next`, the time of the next tick, forward to it.
inline bool due(TimePoint at, TimePoint now, TimePoint& next) {
  if (now >= at) return true;
  next = std::min(next, at);
  return false;
}

}  // namespace dts::policy
