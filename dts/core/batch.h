// Helpers for the loops that work on a batch of operations.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <span>

#include "base/out_of_memory.h"
#include "base/ring.h"

namespace dts::core {

// A run is a stretch of similar operations that one loop handles. A longer stretch takes several.
inline constexpr std::size_t kRunMax = 32;

template <typename T>
std::span<T> at_most(std::size_t count, std::span<T> all) {
  return all.first(std::min(count, all.size()));
}

// Grows a queue so that a batch of this size is seldom split by its wrap. That only saves time, so
// a failed allocation is ignored.
template <typename T>
void prepare_for_runs(Ring<T>& queue, std::size_t batch_size) {
  if (batch_size > 1) if_memory_allows([&] { queue.expect_runs(std::min(batch_size, kRunMax)); });
}

// memcpy for a loop. It copies 32 to 64 bytes with four overlapping moves, which cost less than the
// registers that a call would spill.
inline void copy_short(std::byte* to, const std::byte* from, std::size_t size) {
  constexpr std::size_t kHalf = 32;
  if (size - kHalf <= kHalf) [[likely]] {
    std::memcpy(to, from, kHalf);
    std::memcpy(to + size - kHalf, from + size - kHalf, kHalf);
  } else {
    std::memcpy(to, from, size);
  }
}

template <auto Loop, typename... Arguments>
[[gnu::noinline, gnu::flatten]] static auto call_out_of_line(const Arguments&... arguments) {
  return Loop(arguments...);
}

// Calls `Loop` on `items`. Out of line, a loop has every register to itself. For a single item it
// is inlined instead, and the compiler removes the looping.
template <auto Loop, typename T, typename... Arguments>
auto loop_over(std::span<T> items, const Arguments&... arguments) {
  return items.size() == 1 ? Loop(items.first(1), arguments...)
                           : call_out_of_line<Loop>(items, arguments...);
}

}  // namespace dts::core
