// What a reliable packet carries. Until UnsentData cuts it to size, a fragment may stand for many
// packets.
#pragma once

#include <cstdint>

#include "transports/datagram/engine/packet.h"

namespace dts::transport::datagram {

struct Fragment {
  Type type{};
  std::uint32_t size = 0;  // Of its body.
  // As in its label, but for kBytes `address` is the offset in the stream of frames, and for kReply
  // `extra` is the key of the region that it reads.
  std::uint32_t key = 0;
  std::uint32_t extra = 0;
  std::uint64_t address = 0;
  const std::byte* data = nullptr;  // The body of a kPut or kReply, where its owner keeps it.
};

}  // namespace dts::transport::datagram
