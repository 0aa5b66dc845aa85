// The header of the frames that two endpoints exchange. docs/protocol.md gives their meanings.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "base/bytes.h"

namespace dts::libfabric {

// Names one endpoint. It is random, and never zero.
using EndpointId = std::uint64_t;

// A power of two, as the sizes of most messages are.
inline constexpr std::size_t kPayloadBytesMax = 8192;
inline constexpr std::size_t kFrameBytesMax = kPayloadBytesMax + 64;
// A longer transfer is announced, and moves only once the receiver has a place for it.
inline constexpr std::size_t kEagerBytesMax = std::size_t{64} << 10;

struct Header {
  enum class Kind : std::uint8_t {
    kHello = 1,
    kWelcome = 2,
    kMessage = 3,
    kWrite = 4,
    kRead = 5,
    kAtomic = 6,
    kReply = 7,
    kPull = 8,
    kPulled = 9,
    kMore = 10,
    kDone = 11,
    kThrottle = 12,
  };
  enum Flag : std::uint8_t {
    kTagged = 1,
    kHasData = 2,
    kAnnounced = 4,
    kDoneAtMatch = 8,
    kFetches = 16,
  };
  using Bytes = std::array<std::byte, 3 + 6 * sizeof(std::uint64_t)>;

  bool has(Flag flag) const { return (flags & flag) != 0; }
  // Numbers that are zero are left out, and a byte says which are there.
  ByteView encode(Bytes& into) const;
  // Takes it from the front of `frame`. Nothing if it is cut short or of an unknown kind.
  static std::optional<Header> decode(ByteReader& frame);

  bool operator==(const Header&) const = default;

  Kind kind = Kind::kHello;
  std::uint8_t flags = 0;
  std::uint64_t id = 0;  // The sender's number for a transfer or request that awaits an answer.
  std::uint64_t size = 0;
  std::uint64_t tag = 0;
  std::uint64_t data = 0;
  std::uint64_t key = 0;
  std::uint64_t address = 0;
};

}  // namespace dts::libfabric
