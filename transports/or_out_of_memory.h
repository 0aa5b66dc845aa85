// Turns a failed allocation into an error, for the places in a transport that decide its outcome.
#pragma once

#include <new>

#include "base/out_of_memory.h"

namespace dts::transport {

// Returns what `step` returns, or out_of_memory() if it throws std::bad_alloc. So the step returns
// an Error, a Result, or an optional of either.
template <typename Step>
auto or_out_of_memory(Step&& step) -> decltype(step()) {
  try {
    return step();
  } catch (const std::bad_alloc&) {
    return out_of_memory();
  }
}

}  // namespace dts::transport
