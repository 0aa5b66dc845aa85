// The gaps between one connection's completions.
#pragma once

#include <algorithm>

#include "base/time.h"

namespace dts::load {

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
  // The gap to blame on a switch, at the first completion after it. The very last gap will not do,
  // since a switch completes some operations before it is over itself. So a gap stays recent for as
  // long again as it lasted.
  Duration recent() const { return recent_; }

 private:
  TimePoint last_;
  Duration longest_{};
  Duration recent_{};
  TimePoint recent_end_;
};

}  // namespace dts::load
