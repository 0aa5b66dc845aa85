// What the stats file shows of a program's socket under the shim.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>

#include "dts/address.h"

namespace dts::stats {

struct Socket {
  int descriptor = 0;
  Address peer;
  std::uint64_t connection = 0;  // The one that carries its stream, or 0 on plain TCP.
  std::string reason;            // Why it is on plain TCP.
  pid_t pid = 0;                 // Of the process that connected or accepted it.

  bool operator==(const Socket&) const = default;
};

}  // namespace dts::stats
