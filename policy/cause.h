// Why a connection moves to a path.
#pragma once

#include <cstdint>

namespace dts::policy {

// These numbers are part of the wire protocol. A connection accepts one that it does not know, and
// reports it with a generic description.
enum class Cause : std::uint8_t {
  kStart = 0,
  kSilence = 1,      // The path stopped answering while another still did.
  kError = 2,        // The path reported a failure.
  kAccessError = 3,  // A refused direct access ended the path. That is not the path's fault.
  kFailback = 4,
  kCongestion = 5,
  kUndo = 6,  // A move away from congestion did not help.
  kPinned = 7,
  kPolicy = 8,  // The application's path policy chose the path.
  kOperator = 9,
  kDrain = 10,  // An operator has drained the path that it was on.
};

}  // namespace dts::policy
