// How the simulator reports a broken promise.
#pragma once

#include <stdexcept>
#include <string>

namespace dts::sim {

struct Violation : std::runtime_error {
  using std::runtime_error::runtime_error;
};

inline void require(bool holds, const char* otherwise) {
  if (!holds) throw Violation(otherwise);
}

}  // namespace dts::sim
