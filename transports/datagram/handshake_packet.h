// The packets of a dial, after their envelopes. They always go over UDP.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "transports/datagram/engine/packet.h"
#include "transports/transport.h"

namespace dts::transport::datagram {

// Why a kNobody turns a dial away.
enum class Refusal : std::uint8_t { kNoListener, kVersion, kCarrier, kNoRoom, kNoMemory };

// Every kind has the same fields, and leaves those that it does not need at zero.
struct HandshakePacket {
  static constexpr std::uint8_t kVersion = 1;
  // Every handshake packet is padded to this, so an answer is never longer than the packet that it
  // answers.
  static constexpr std::size_t kBytes = 80;
  using Bytes = std::array<std::byte, kBytes>;

  std::uint8_t version = kVersion;
  std::uint8_t over_ud = 0;
  Refusal refusal{};
  std::uint32_t number = 0;            // The sender's Carrier::number().
  std::uint16_t packet_bytes_max = 0;  // And its Carrier::arrival_bytes_max().
  std::uint64_t cookie = 0;  // From a kRetry. It shows that the dialler receives at its address.
  ByteView note;             // The connect request, or the reply to it.

  Bytes encode(Type type, LinkId to) const {
    Bytes bytes{};
    ByteWriter writer(bytes);
    Envelope{type, to, kBytes}.write(writer);
    writer.put(version, over_ud, refusal, number, packet_bytes_max, cookie,
               static_cast<std::uint8_t>(note.size()));
    writer.put_bytes(note);
    return bytes;
  }

  static std::optional<HandshakePacket> decode(ByteView rest) {
    ByteReader reader(rest);
    HandshakePacket packet;
    std::uint8_t size = 0;
    reader.get(packet.version, packet.over_ud, packet.refusal, packet.number,
               packet.packet_bytes_max, packet.cookie, size);
    packet.note = reader.get_bytes(size);
    if (!reader.ok() || size > kRequestBytesMax || Envelope::kBytes + rest.size() < kBytes)
      return {};
    return packet;
  }
};

}  // namespace dts::transport::datagram
