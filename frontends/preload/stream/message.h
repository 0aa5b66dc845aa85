// The messages between the two ends of a borrowed stream. Each is one dts message. docs/protocol.md
// specifies them.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "base/bytes.h"

namespace dts::preload {

// Offsets count a direction's bytes from the start of the TCP connection.
enum class MessageType : std::uint8_t {
  kReady = 1,  // Every call of the sender's program now passes through the shim.
  kStart = 2,  // The sender's bytes go over dts from `offset` on.
  kData = 3,   // The next bytes of the stream. With none, it only reports `offset`.
  kEnd = 4,    // The sender's program will write no more.
  kStop = 5,   // Begins a hand-back: the receiver must put unread bytes in its kernel socket.
  kAbort = 6,  // The sender's program has reset the connection.
};

inline constexpr std::size_t kMessageBytesMax = std::size_t{32} << 10;

// The start of every message.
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
  std::uint64_t offset = 0;  // How many bytes the sender's program has read. For kStart, see above.
};

struct StreamMessage {
  Header header;
  ByteView bytes;
};

}  // namespace dts::preload
