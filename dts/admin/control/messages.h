// What a worker tells the tools over its control socket.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "base/time.h"

namespace dts::control {

// A worker heals a drill's faults if the drill takes no sample for this long, or closes its socket.
inline constexpr Duration kLease = std::chrono::seconds(3);
// The most events of each kind in one sample. The rest are dropped, but `switch_count` still counts
// them.
inline constexpr std::size_t kSampledEventsMax = 4096;

// Names a connection within its process.
struct DrillTarget {
  std::uint32_t worker = 0;
  std::uint64_t id = 0;

  auto operator<=>(const DrillTarget&) const = default;
};

struct PathView {
  std::string name;
  std::string interface;  // The local one that it leaves by; empty if that is not known.
  bool healthy = false;   // Active, or a standby that is ready.
};

// A connection that is connected and not ending.
struct ConnectionView {
  DrillTarget subject;
  std::string peer;
  std::string path;
  std::vector<PathView> paths;
};

struct Listing {
  bool drills_allowed = false;  // True if every worker that has a connection allows drills.
  std::vector<ConnectionView> connections;
};

// Times are of the host's monotonic clock, which its processes share.
struct SampledSwitch {
  DrillTarget subject;
  TimePoint at;  // When traffic flowed again.
  std::string from;
  std::string to;
  std::string reason;
};

struct SampledEnd {
  DrillTarget subject;
  TimePoint at;
  std::string error;  // Empty after a clean close.
};

struct StripedBytes {
  std::string path;
  std::uint64_t bytes = 0;
};

inline void add_striped(std::vector<StripedBytes>& all, const StripedBytes& more) {
  auto found = std::ranges::find(all, more.path, &StripedBytes::path);
  if (found == all.end()) found = all.insert(found, {more.path});
  found->bytes += more.bytes;
}

// What the enlisted connections did since the last sample.
struct Sample {
  std::uint64_t operations = 0;       // Posted at this end and finished.
  std::uint64_t bytes = 0;            // Payload that crossed, either way.
  std::vector<StripedBytes> striped;  // By this end, for each path that has had any.
  // The time from a post until the peer has the operation. Each connection times one at a time.
  std::vector<Duration> latencies;
  // The longest time for which a connection had work waiting and made no progress. A stall that is
  // still going on counts up to now.
  Duration stall_max{};
  // How often a fault held back, dropped or cut off the traffic of a connection that had some.
  // Probes are not traffic, so a fault on an idle connection or on a standby has no hits.
  std::uint64_t hits = 0;
  std::uint64_t switch_count = 0;
  std::vector<SampledSwitch> switches;
  std::vector<SampledEnd> ends;
  // Why a worker has healed its faults by itself, such as that no healthy path was left.
  std::string rescue;
};

}  // namespace dts::control
