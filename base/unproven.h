// Limits the share of a process's descriptors that unauthenticated peers may hold.
#pragma once

#include <sys/resource.h>

#include <atomic>
#include <chrono>
#include <cstddef>

#include "base/time.h"

namespace dts {

// A pending socket is kept for at least this long, however many others wait. So a burst of honest
// peers is served in turn, instead of each new one evicting an earlier one.
inline constexpr Duration kUnprovenWaitMin = std::chrono::milliseconds(250);

// Counts one socket, for as long as it lives, against 1/`Divisor` of RLIMIT_NOFILE. The count is
// the whole process's, as the limit is. `Stage` tells one such count from another.
template <typename Stage, std::size_t Divisor>
class UnprovenSocket {
 public:
  // Every listener or worker may hold this many, so that a flooded one cannot starve the others.
  static constexpr std::size_t kOwnMin = 8;
  static constexpr std::size_t kOwnMax = 1024;

  UnprovenSocket() { ++count; }
  UnprovenSocket(const UnprovenSocket&) = delete;
  UnprovenSocket& operator=(const UnprovenSocket&) = delete;
  ~UnprovenSocket() { --count; }

  // Whether a listener or worker that already holds `own` such sockets may take no more.
  static bool is_full(std::size_t own) {
    rlimit limit{};
    return own >= kOwnMax || (own >= kOwnMin && getrlimit(RLIMIT_NOFILE, &limit) == 0 &&
                              count >= limit.rlim_cur / Divisor);
  }

 private:
  static inline std::atomic<std::size_t> count = 0;
};

}  // namespace dts
