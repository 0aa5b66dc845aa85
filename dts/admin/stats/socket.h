// What the stats file shows of a program's socket under the shim.
#pragma once

#include <cstdint>
#include <string>

#include "dts/address.h"

namespace dts::stats {

struct Socket {
  int descriptor = 0;
  Address peer;
  std::uint64_t connection = 0;  // The one that carries its stream, or 0 on plain TCP.
  std::string reason;            // Why it is on plain TCP.

  bool operator==(const Socket&) const = default;
};

}  // namespace dts::stats
