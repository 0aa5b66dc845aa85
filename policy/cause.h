// Why a connection moves to a path.
#pragma once

#include <cstdint>

namespace dts::policy {

// The numbers travel on the wire. An unknown one is carried along, and described in general words.
enum class Cause : std::uint8_t {
  kStart = 0,
  kSilence = 1,      // The path stopped answering while another still did.
  kError = 2,        // The path reported a failure.
  kAccessError = 3,  // A refused direct access ended the path. That is not the path's fault.
  kFailback = 4,
  kCongestion = 5,
  kUndo = 6,  // The move away from congestion did not help.
  kPinned = 7,
  kPolicy = 8,  // The application's own.
  kOperator = 9,
};

}  // namespace dts::policy
