// Helpers for the boundaries at which std::bad_alloc is handled. Code between two boundaries lets
// the exception pass. docs/guarantees.md says what the application sees at each boundary.
#pragma once

#include <new>

#include "dts/error.h"

namespace dts {

// The message fits inside a std::string, so neither making nor copying it allocates.
inline Error out_of_memory() { return {Errc::kExhausted, "out of memory"}; }

// For a call that returns a Result or an Error. Returns what `body` returns, or else
// out_of_memory().
template <typename Body>
auto catch_out_of_memory(Body&& body) -> decltype(body()) {
  try {
    return body();
  } catch (const std::bad_alloc&) {
    return out_of_memory();
  }
}

// For work that may be left undone. Returns whether it was done.
template <typename Work>
bool if_memory_allows(Work&& work) {
  try {
    work();
    return true;
  } catch (const std::bad_alloc&) {
    return false;
  }
}

// For an error whose code must reach the caller even when there is no memory for `message`.
// `fallback` must have at most 15 characters, so that it needs no allocation.
inline Error error_with_fallback(Errc code, const char* message, const char* fallback) {
  Error error{code, fallback};
  if_memory_allows([&] { error.message = message; });
  return error;
}

}  // namespace dts
