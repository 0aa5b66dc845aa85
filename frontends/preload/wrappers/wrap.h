// The macros that export a wrapper under the name of a libc function.
#pragma once

#include "frontends/preload/shim/kernel.h"

// The function is wrap_NAME in C++, so it cannot clash with what libc's headers declare.
#define DTS_WRAP(result, name, ...)                                                         \
  extern "C" [[gnu::visibility("default")]] result wrap_##name(__VA_ARGS__) __asm__(#name); \
  result wrap_##name(__VA_ARGS__)

// Another name for a wrapper in the same file.
#define DTS_ALIAS(name, other)             \
  extern "C" [[gnu::visibility("default"), \
               gnu::alias(#other)]] decltype(wrap_##other) wrap_##name __asm__(#name)

// What the _FORTIFY_SOURCE forms do about a buffer that is too small.
extern "C" [[noreturn]] void __chk_fail();  // NOLINT(readability-identifier-naming)

namespace dts::preload {

static_assert(sizeof(off_t) == 8, "the 64-bit names are aliases");

inline int fail(int error_number) {
  errno = error_number;
  return -1;
}

}  // namespace dts::preload
