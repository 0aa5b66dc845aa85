// Which path the application or an operator wants a connection to use.
#pragma once

#include <cstdint>

namespace dts::policy {

// The numbers of `Kind` are part of the wire protocol.
struct PathPreference {
  enum class Kind : std::uint8_t {
    kAuto = 0,
    kStay = 1,      // Make no planned switch.
    kPin = 2,       // Use `path` whenever it works.
    kPolicy = 3,    // The same, because the application's policy says so.
    kOperator = 4,  // The same, because of `dts switch`.
  };
  Kind kind = Kind::kAuto;
  std::uint8_t path = 0;

  bool operator==(const PathPreference&) const = default;
};

}  // namespace dts::policy
