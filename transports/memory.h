// A region as transports see it.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "dts/rights.h"

namespace dts::transport {

// The most devices that one context uses.
inline constexpr std::size_t kDevicesMax = 16;

// Lives as long as its context, and is reused for another region after Transport::detach().
struct Memory {
  std::byte* data = nullptr;
  std::size_t size = 0;
  Rights rights = Rights::kNone;
  bool relaxed_ordering = false;
  // Random and page-aligned. Peers address the region from here, so that a key that a device hands
  // out again cannot open a new region to the holder of a revoked one.
  std::uint64_t remote_base = 0;
  // For the transport's use, by device; 0 means "not registered there". Any thread may read them.
  mutable std::array<std::atomic<std::uint64_t>, kDevicesMax> keys{};
  mutable std::atomic<std::uint32_t> software_key = 0;  // The same, for a transport with no device.
  mutable std::atomic<std::uint32_t> keys_to_come = 0;  // From devices that are registering it.
};

// Contiguous local bytes. `memory` is the region that holds them, or null for plain memory.
// It has no default values, so that an array of them costs nothing until it is filled.
struct Segment {
  std::byte* data;
  std::size_t size;
  const Memory* memory;
};

// Where a direct put or get aims. It has meaning only on the link that granted it.
struct RemoteKey {
  std::uint64_t address = 0;
  std::uint32_t key = 0;
};

}  // namespace dts::transport
