// What a peer may do to a region.
#pragma once

#include <cstdint>

namespace dts {

enum class Rights : std::uint8_t { kNone = 0, kRead = 1, kWrite = 2, kAtomic = 4, kAll = 7 };

constexpr Rights operator|(Rights a, Rights b) {
  return static_cast<Rights>(static_cast<unsigned>(a) | static_cast<unsigned>(b));
}
constexpr Rights operator&(Rights a, Rights b) {
  return static_cast<Rights>(static_cast<unsigned>(a) & static_cast<unsigned>(b));
}
constexpr bool allows(Rights held, Rights needed) { return (held & needed) == needed; }

}  // namespace dts
