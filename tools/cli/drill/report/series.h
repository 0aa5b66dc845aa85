// A plot's data, apart from its drawing: axes with round ticks, and the use of each path.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "tools/cli/drill/outcome.h"

namespace dts::drill::report {

struct Tick {
  double value = 0;
  std::string label;
};

struct Axis {
  double low = 0;
  double high = 1;
  bool logarithmic = false;
  std::vector<Tick> ticks;

  // From 0 at `low` to 1 at `high`, and never outside.
  double share(double value) const;
};

// Each covers its values in at most `steps` steps. Times are in seconds.
Axis time_axis(double end, int steps);
Axis rate_axis(double top, int steps, std::string_view unit);
Axis latency_axis(double lowest, double highest, int steps);

// The last moment that the host reports anything for.
Duration end_of(const HostOutcome& host);

std::vector<const Switch*> switches_by_time(const HostOutcome& host);

// A time during which one path had a constant share.
struct Interval {
  Duration from{};
  Duration until{};
  double share = 0;
};

struct PathUse {
  std::string path;
  std::vector<Interval> intervals;
};

// In order of preference. Points say where the connections were, and switches say exactly when they
// moved in between.
std::vector<PathUse> path_uses(const HostOutcome& host);

// The same for each path's share of the striped bytes. Empty if there were none.
std::vector<PathUse> stripe_shares(const HostOutcome& host);

}  // namespace dts::drill::report
