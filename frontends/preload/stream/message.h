// What the two ends of a borrowed stream say to each other, one dts message each.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "base/bytes.h"

namespace dts::preload {

// Offsets count a direction's bytes from the start of the TCP connection.
enum class MessageType : std::uint8_t {
  kReady = 1,  // Every call of my program now passes through the shim.
  kStart = 2,  // My bytes go over dts from `offset` on.
  kData = 3,   // With no bytes, it only reports.
  kEnd = 4,    // My program will write no more.
  kStop = 5,   // My program reads no more from dts. Put the rest in the kernel socket.
  kAbort = 6,  // My program has reset the connection.
};

inline constexpr std::size_t kMessageBytesMax = std::size_t{32} << 10;

struct Header {
  static constexpr std::size_t kBytes = 9;

  std::array<std::byte, kBytes> encode() const {
    std::array<std::byte, kBytes> bytes{};
    ByteWriter(bytes).put(type, offset);
    return bytes;
  }
  static std::optional<Header> decode(ByteView message) {
    Header header;
    ByteReader reader(message);
    reader.get(header.type, header.offset);
    if (!reader.ok() || header.type < MessageType::kReady || header.type > MessageType::kAbort)
      return std::nullopt;
    return header;
  }

  MessageType type = MessageType::kData;
  std::uint64_t offset = 0;  // But for kStart, how much the sender's program has read.
};

struct StreamMessage {
  Header header;
  ByteView bytes;
};

}  // namespace dts::preload
