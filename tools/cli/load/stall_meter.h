// The gaps between one connection's completions.
#pragma once

#include <algorithm>

#include "base/time.h"

namespace dts::load {

// Keeps the longest gap, and the recent gap that a switch may have caused. The client has one for
// each connection.
class StallMeter {
 public:
  explicit StallMeter(TimePoint start = {}) : last_(start) {}

  void on_completion(TimePoint now) {
    const Duration gap = now - last_;
    longest_ = std::max(longest_, gap);
    if (gap >= recent_ || now - recent_end_ > recent_) {
      recent_ = gap;
      recent_end_ = now;
    }
    last_ = now;
  }

  TimePoint last() const { return last_; }
  Duration longest() const { return longest_; }
  // The stall to attribute to a switch, read at the first completion after it. The very last gap
  // would be wrong, because some operations complete before the switch is over. So a gap counts as
  // recent for as long after its end as it lasted.
  Duration recent() const { return recent_; }

 private:
  TimePoint last_;
  Duration longest_{};
  Duration recent_{};
  TimePoint recent_end_;
};

}  // namespace dts::load
