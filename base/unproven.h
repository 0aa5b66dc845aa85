// The share of a process's descriptors that peers may hold before they have proved anything.
#pragma once

#include <sys/resource.h>

#include <atomic>
#include <chrono>
#include <cstddef>

#include "base/time.h"

namespace dts {

// A peer keeps its place for this long, however many others wait, so that a burst of honest ones
// waits its turn.
inline constexpr Duration kUnprovenWaitMin = std::chrono::milliseconds(250);

// Counts one socket, for as long as it lives, against 1/`Divisor` of RLIMIT_NOFILE. The count is
// the whole process's, as the limit is. `Stage` tells one such count from another.
template <typename Stage, std::size_t Divisor>
class UnprovenSocket {
 public:
  // Every listener or worker may hold this many, so that a crowded one does not shut the others.
  static constexpr std::size_t kOwnMin = 8;
  static constexpr std::size_t kOwnMax = 1024;

  UnprovenSocket() { ++count; }
  UnprovenSocket(const UnprovenSocket&) = delete;
  UnprovenSocket& operator=(const UnprovenSocket&) = delete;
  ~UnprovenSocket() { --count; }

  // Whether a holder of `own` of them may take no more.
  static bool is_full(std::size_t own) {
    rlimit limit{};
    return own >= kOwnMax || (own >= kOwnMin && getrlimit(RLIMIT_NOFILE, &limit) == 0 &&
                              count >= limit.rlim_cur / Divisor);
  }

 private:
  static inline std::atomic<std::size_t> count = 0;
};

}  // namespace dts
