// What all of a user's processes have done. It outlives them, in a file of the run directory.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "base/time.h"
#include "dts/admin/stats/totals.h"

namespace dts::stats {

// The upper bounds of the histogram of stalls, in microseconds. One more bucket takes the rest.
inline constexpr std::array<std::uint32_t, 12> kStallBoundsUs = {
    1'000,   2'500,   5'000,   10'000,    25'000,    50'000,
    100'000, 250'000, 500'000, 1'000'000, 5'000'000, 30'000'000};

// The file's bytes. Every number is an atomic counter, to which any process adds. A change of
// layout needs a new kFileName.
struct UserTotals {
  static constexpr char kFileName[] = "totals-1";

  struct Path {
    std::uint64_t hash;  // Of the name. The first to store it takes the entry, which is 0 before.
    std::array<std::uint64_t, 4> name;
    std::uint64_t bytes;
  };

  void add_stall(Duration stall);
  // Beyond the room in `paths`, the bytes count only in `totals`.
  void add_bytes(std::string_view path, std::uint64_t bytes);
  // For a copy that has been read. The names are whatever the file held.
  std::map<std::string, std::uint64_t> bytes_by_path() const;

  Totals totals;
  std::array<std::uint64_t, kStallBoundsUs.size() + 1> stalls;
  std::uint64_t stall_sum_us;
  std::array<Path, 32> paths;
};

// Adds to totals in shared memory.
void add_atomically(Totals& totals, const Totals& growth);

}  // namespace dts::stats
