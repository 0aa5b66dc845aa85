// The datagram transport's packets. docs/protocol.md says what each means.
#pragma once

#include <array>
#include <cstdint>

#include "base/bytes.h"

namespace dts::transport::datagram {

// Numbers a direction's reliable packets. Only its low 32 bits travel.
using Seq = std::uint64_t;
// Just short of where those bits wrap, so that every link exercises the wrap.
inline constexpr Seq kFirstSeq = (Seq{1} << 32) - 128;
// How far ahead of the oldest unacknowledged packet one may be.
inline constexpr Seq kWindow = 4032;

// Every IPv6 route, and so in practice every route, carries this much in a UDP datagram.
inline constexpr std::size_t kPacketBytesBase = 1200;
inline constexpr std::size_t kPacketBytesMax = 8972;

enum class Type : std::uint8_t {
  // Reliable.
  kBytes = 1,
  kPut = 2,
  kGet = 3,
  kReply = 4,
  kRefusal = 5,
  // Of a link.
  kAck = 16,
  kProbe = 17,
  kProbed = 18,
  kClose = 19,
  // Of a dial.
  kHello = 32,
  kRetry = 33,
  kWelcome = 34,
  kDeclined = 35,
  kNobody = 36,
};
constexpr bool is_reliable(Type type) { return type >= Type::kBytes && type <= Type::kRefusal; }

// Random, and chosen by the dialling end. A packet bears the id of the end that it is for.
using LinkId = std::uint64_t;
constexpr LinkId other_end(LinkId id) { return id ^ 1; }

// Begins every packet.
struct Envelope {
  static constexpr std::size_t kBytes = 11;

  Type type{};
  LinkId id = 0;
  std::uint16_t length = 0;  // Of the whole packet, so that a cut one shows.

  void write(ByteWriter& writer) const { writer.put(type, id, length); }
  // Returns whether `packet` is whole, and then leaves it at what follows the envelope.
  bool read(ByteView& packet) {
    ByteReader reader(packet);
    reader.get(type, id, length);
    if (!reader.ok() || length != packet.size()) return false;
    packet = reader.rest();
    return true;
  }
};

// Follows the envelope of a reliable packet.
//
//             key            address              extra
//   kBytes    -              -                    -
//   kPut      the region's   where the body goes  how many packets before it need not have arrived
//   kGet      the region's   where to read        how many bytes
//   kReply    the get's seq  offset in the get    -
//   kRefusal  the refused packet's seq
struct Label {
  static constexpr std::size_t kBytes = 24;
  static constexpr std::uint32_t kIndependent = UINT32_MAX;

  std::uint32_t seq = 0;
  std::uint32_t ack = 0;  // The other direction's first missing packet.
  std::uint32_t key = 0;
  std::uint32_t extra = 0;
  std::uint64_t address = 0;

  void write(ByteWriter& writer) const { writer.put(seq, ack, key, extra, address); }
  void read(ByteReader& reader) { reader.get(seq, ack, key, extra, address); }
};
inline constexpr std::size_t kHeadBytes = Envelope::kBytes + Label::kBytes;

// Follows the envelope of kAck. Then come 64-bit words with a bit for each packet that has arrived,
// from the multiple of 64 at or below `next`.
struct Ack {
  static constexpr std::size_t kBytes = 9;

  std::uint32_t next = 0;
  std::uint32_t duplicates = 0;  // So far. They show that a packet was sent again in vain.
  std::uint8_t delayed = 0;      // The receiver delayed it, so it does not time the round trip.

  void write(ByteWriter& writer) const { writer.put(next, duplicates, delayed); }
  void read(ByteReader& reader) { reader.get(next, duplicates, delayed); }
};

// The number nearest to `near` that has these low bits.
constexpr Seq widen(std::uint32_t low, Seq near) {
  return near + static_cast<Seq>(static_cast<std::int32_t>(low - static_cast<std::uint32_t>(near)));
}

// One to send: a head, and a body that is not copied.
struct Packet {
  ByteView head;
  ByteView body;

  std::size_t size() const { return head.size() + body.size(); }
};
// The most that go out together, which is what one UDP send with segmentation takes.
inline constexpr std::size_t kBurstPacketsMax = 64;
inline constexpr std::size_t kBurstBytesMax = 65'000;

// Packets that were dropped on arrival, by why.
struct Drops {
  std::uint64_t stray = 0;      // Not of this protocol, or from the wrong host.
  std::uint64_t truncated = 0;  // Shorter than it says.
  std::uint64_t stale = 0;      // For a link that has ended, or outside its window.
  std::uint64_t duplicate = 0;
  std::uint64_t overflow = 0;     // It was out of order, and there was no room to hold it.
  std::uint64_t unauthentic = 0;  // On an encrypted link: forged or replayed.
};

}  // namespace dts::transport::datagram
