// How a benchmark program gives up.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <stdexcept>

namespace dts::bench {

inline void require(bool holds, const char* otherwise) {
  if (!holds) [[unlikely]]
    throw std::runtime_error(otherwise);
}

// Prints errno and exits if a system call has failed.
inline void require_call(bool succeeded, const char* call) {
  if (succeeded) return;
  std::perror(call);
  std::exit(1);
}

}  // namespace dts::bench
