// Publishes one worker's state in its process's stats file, a file of shared memory.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include "base/time.h"
#include "dts/admin/stats/totals.h"
#include "dts/connection_info.h"
#include "dts/error.h"

namespace dts::stats {

// A worker that polls calls beat() at least this often.
inline constexpr Duration kBeatInterval = std::chrono::milliseconds(500);
// A connection that moves data is published this often, and any connection when its state changes.
inline constexpr Duration kPublishInterval = std::chrono::milliseconds(250);

// What the stats file shows of a connection beyond its info.
struct Extras {
  std::uint64_t bytes_moved = 0;  // Cumulative, both ways.
  std::string_view pin;           // The path that it is pinned to, if any.
  TimePoint pin_until = kNever;
  std::string_view fault;  // Such as "blackhole on fast", while a drill has one in place.
};

// Writes one worker's rows. The worker's StatsPublisher owns it, and only the worker's thread calls
// it. No call blocks on a reader.
class Writer {
 public:
  using Row = std::uint32_t;

  static Result<std::unique_ptr<Writer>> open();
  virtual ~Writer() = default;  // Removes the rows that are left.

  // The worker's number, which is never used twice in a process.
  virtual std::uint32_t worker() const = 0;
  virtual void beat(TimePoint now) = 0;
  virtual void set_keys(const KeyStatus& keys) = 0;
  virtual const std::string& directory() const = 0;  // The process's run directory.

  // When the stats file is full, the connection still counts in the totals.
  virtual Row add(std::uint64_t connection) = 0;
  // What has grown since the row's last publication is added to the process's totals.
  virtual void publish(Row row, const ConnectionInfo& info, const Extras& extras,
                       TimePoint now) = 0;
  virtual void remove(Row row) = 0;
};

}  // namespace dts::stats
