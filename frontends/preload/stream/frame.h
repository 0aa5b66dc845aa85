// The frames that two helpers exchange. Each message of their dts connection holds one or more.
#pragma once

#include <cstdint>
#include <optional>

#include "base/bytes.h"

namespace dts::preload {

// Names one TCP connection at both helpers. The connecting helper picks it at random.
using StreamId = std::uint64_t;
// Names one helper process. It is random too.
using HelperId = std::uint64_t;

// The most that a TCP path sends as one chunk by default. Any more would need a second turn.
inline constexpr std::size_t kMessageBytesMax = std::size_t{252} << 10;

// docs/protocol.md gives each kind's meaning.
struct Frame {
  enum class Kind : std::uint8_t {
    kHello = 1,
    kInvite = 2,
    kOpen = 3,
    kOpened = 4,
    kOffer = 5,
    kStart = 6,
    kData = 7,
    kUrgent = 8,
    kCredit = 9,
    kFin = 10,
    kReset = 11,
    kDetach = 12,
  };
  static constexpr std::size_t kHeaderBytes = 21;

  // Writes all but the payload's bytes, which the caller puts behind the header.
  void encode_header(ByteSpan into) const;
  // Takes one frame from the front of `message`. Nothing if it is cut short or of an unknown kind.
  static std::optional<Frame> decode(ByteReader& message);

  Kind kind = Kind::kHello;
  StreamId stream = 0;
  std::uint64_t value = 0;
  ByteView payload{};
};

}  // namespace dts::preload
