// The measurements of `scale`. Each prints lines of JSON, and throws if the product fails.
#pragma once

#include <chrono>
#include <cstddef>
#include <ctime>
#include <stdexcept>
#include <string_view>
#include <utility>

#include "dts/dts.h"
#include "tools/bench/require.h"

namespace dts::bench {

// One of the two processes of a measurement.
struct End {
  Role role;
  Address address;  // Where the accepting process listens.
  std::size_t connections;
};

void measure_idle(const End& end);
void measure_memory(const End& end);
void measure_cost(const End& end);
void measure_resend(std::string_view operation, const Address& address);

// The CPU time of this process, in user space and in the kernel.
inline std::chrono::nanoseconds cpu_time() {
  timespec time{};
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

}  // namespace dts::bench
