// The policies own no timers. Each tick returns `next`, the time by which its caller must tick
// again, and these functions add deadlines to it.
#pragma once

#include <algorithm>

#include "base/time.h"

namespace dts::policy {

// Asks for a tick at `deadline`, unless that time has already come.
inline void schedule_tick(TimePoint deadline, TimePoint now, TimePoint& next) {
  if (now < deadline) next = std::min(next, deadline);
}

// Whether `deadline` has come. If it has not, this asks for a tick at that time.
[[nodiscard]] inline bool is_due(TimePoint deadline, TimePoint now, TimePoint& next) {
  schedule_tick(deadline, now, next);
  return now >= deadline;
}

}  // namespace dts::policy
