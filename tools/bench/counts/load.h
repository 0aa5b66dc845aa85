// What the loads over dts and over bare verbs have in common.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "base/time.h"
#include "tools/bench/require.h"

namespace dts::bench {

enum class Verb : std::uint8_t { kWrite, kRead, kSend };

inline constexpr std::size_t kOperationBytes = 64;
inline constexpr std::size_t kBatchMax = 16;
using Bytes = std::array<std::byte, kOperationBytes * kBatchMax>;

// Moves the process's only clock, which otherwise stands still.
void advance_clock(Duration step);

// Two ends in one thread. A round posts a batch under one doorbell, and polls until it is complete.
class Load {
 public:
  virtual ~Load() = default;

  virtual void prepare(Verb verb, std::size_t batch) = 0;
  virtual void round() = 0;

  Bytes near{};  // The initiator's memory.
  Bytes far{};
};

}  // namespace dts::bench
