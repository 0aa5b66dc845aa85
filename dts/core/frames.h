// The headers of a session's frames: a type byte, then the fields that fields() lists, in order.
// docs/protocol.md says what each means.
#pragma once

#include <array>
#include <cstdint>
#include <tuple>
#include <type_traits>

#include "base/bytes.h"
#include "dts/error.h"
#include "dts/rights.h"
#include "policy/cause.h"
#include "policy/path_preference.h"
#include "transports/frame_stream.h"
#include "transports/link.h"

namespace dts::core {

// An operation's number in its direction, from 1.
using Seq = std::uint64_t;

enum class FrameType : std::uint8_t {
  // Operations, in the order of the replay queue.
  kMessage = 1,
  kAnnounce = 2,
  kWrite = 3,
  kNotice = 4,
  kRead = 5,
  kAtomic = 6,
  kFlush = 7,
  // Replies, which bypass the replay queue.
  kAck = 16,
  kResult = 17,
  kReadData = 18,
  kPull = 19,
  kPayload = 20,
  kKeyAsk = 21,
  kKey = 22,
  kClosing = 23,
  kHead = 24,
  kDecline = 25,
  // Control, on any link.
  kPing = 32,
  kPong = 33,
  kSuspect = 34,
  kSwitch = 35,
  kResume = 36,
  kEnd = 37,
  kBye = 38,
  kFill = 39,
  kMark = 40,
  kMarked = 41,
  kWish = 42,
  kNote = 43,
  kRevoked = 44,
  kDrain = 45,
  // Striping, on any link.
  kRail = 48,
  kRailFence = 49,
  kRailFenced = 50,
  kRailKeyAsk = 51,
  kRailKey = 52,
  kChunkWrite = 53,
  kChunkRead = 54,
  kChunkPayload = 55,
  kChunkDone = 56,
};

inline FrameType type_of(ByteView header) { return static_cast<FrameType>(header[0]); }
constexpr bool is_control(FrameType type) { return type >= FrameType::kPing; }
constexpr bool is_for_rail(FrameType type) {
  return type >= FrameType::kRail && type <= FrameType::kChunkDone;
}

// Bits of an operation's `flags`.
inline constexpr std::uint8_t kLinked = 1;
inline constexpr std::uint8_t kWithNotice = 2;  // On the last chunk of a write.
inline constexpr std::uint8_t kSwap = 4;        // An atomic is compare_swap, not fetch_add.
inline constexpr std::uint8_t kThenClose = 8;   // A flush is a close.

// Where a one-sided operation starts.
struct Target {
  std::uint64_t region = 0;
  std::uint64_t token = 0;
  std::uint64_t start = 0;
};

struct MessageFrame {
  static constexpr FrameType kType = FrameType::kMessage;
  Seq seq;
  std::uint8_t flags;
  std::uint32_t size, offset;
  auto fields() { return std::tie(seq, flags, size, offset); }
};

inline constexpr std::size_t kMessageHeaderBytes = 18;
// What a small message takes in a stream of frames, beside its body.
inline constexpr std::size_t kMessageOverhead = transport::kFramePrefixBytes + kMessageHeaderBytes;

// ANNOUNCE and PULL are the request to send and the clear to send of a rendezvous protocol.
struct AnnounceFrame {
  static constexpr FrameType kType = FrameType::kAnnounce;
  Seq seq;
  std::uint8_t flags;
  std::uint32_t size;
  std::uint32_t head = 0;  // So many leading bytes follow in HEAD frames, with no PULL.
  auto fields() { return std::tie(seq, flags, size); }
  auto optional_fields() { return std::tie(head); }
};

// A chunk of a large message that is sent on the guess that its receive is waiting.
struct HeadFrame {
  static constexpr FrameType kType = FrameType::kHead;
  Seq seq;
  std::uint32_t offset;
  auto fields() { return std::tie(seq, offset); }
};

// The guess was wrong, so that message's head is being discarded.
struct DeclineFrame {
  static constexpr FrameType kType = FrameType::kDecline;
  Seq seq;
  auto fields() { return std::tie(seq); }
};

struct WriteFrame {
  static constexpr FrameType kType = FrameType::kWrite;
  Seq seq;
  std::uint8_t flags;
  Target at;
  std::uint32_t size, offset, notice;
  auto fields() {
    return std::tie(seq, flags, at.region, at.token, at.start, size, offset, notice);
  }
};

struct NoticeFrame {
  static constexpr FrameType kType = FrameType::kNotice;
  Seq seq;
  std::uint32_t notice;
  auto fields() { return std::tie(seq, notice); }
};

struct ReadFrame {
  static constexpr FrameType kType = FrameType::kRead;
  Seq seq;
  std::uint8_t flags;
  Target at;
  std::uint32_t size, offset;
  auto fields() { return std::tie(seq, flags, at.region, at.token, at.start, size, offset); }
};

struct AtomicFrame {
  static constexpr FrameType kType = FrameType::kAtomic;
  Seq seq;
  std::uint8_t flags;
  Target at;
  std::uint64_t operand, expected;
  auto fields() { return std::tie(seq, flags, at.region, at.token, at.start, operand, expected); }
};

struct FlushFrame {
  static constexpr FrameType kType = FrameType::kFlush;
  Seq seq;
  std::uint8_t flags;
  auto fields() { return std::tie(seq, flags); }
};

struct AckFrame {
  static constexpr FrameType kType = FrameType::kAck;
  Seq received;           // The software has finished every operation up to this one.
  Seq consumed;           // The application has taken every message and notice up to this one.
  std::uint32_t partial;  // Bytes in place of the write after `received`.
  auto fields() { return std::tie(received, consumed, partial); }
};

// An atomic's value, or a refusal.
struct ResultFrame {
  static constexpr FrameType kType = FrameType::kResult;
  Seq seq;
  Errc status;
  std::uint64_t value;
  auto fields() { return std::tie(seq, status, value); }
};

struct ReadDataFrame {
  static constexpr FrameType kType = FrameType::kReadData;
  Seq seq;
  std::uint32_t offset;
  auto fields() { return std::tie(seq, offset); }
};

// If the session stripes, its payload is a list of grants.
struct PullFrame {
  static constexpr FrameType kType = FrameType::kPull;
  Seq seq;
  std::uint32_t offset;
  std::uint8_t granted;
  transport::RemoteKey buffer;
  std::uint8_t was_waiting = 0;  // The receive was there before the announcement.
  auto fields() { return std::tie(seq, offset, granted, buffer.address, buffer.key); }
  auto optional_fields() { return std::tie(was_waiting); }
};

// A chunk of a large message: its own payload, or `placed` bytes that puts have just delivered.
struct PayloadFrame {
  static constexpr FrameType kType = FrameType::kPayload;
  Seq seq;
  std::uint32_t offset, placed;
  auto fields() { return std::tie(seq, offset, placed); }
};

struct KeyAskFrame {
  static constexpr FrameType kType = FrameType::kKeyAsk;
  std::uint64_t region, token;
  auto fields() { return std::tie(region, token); }
};

// Further bits of a key's `rights`. A peer that does not know them finds no right, and sends
// frames.
inline constexpr Rights kRelaxedWrite{8};  // Instead of kWrite: puts may overtake each other.
inline constexpr Rights kKeyLater{16};     // The region is being registered; ask again.

// With no rights, it says that there is no key.
struct KeyFrame {
  static constexpr FrameType kType = FrameType::kKey;
  std::uint64_t region, token, size;
  Rights rights;
  transport::RemoteKey base;
  auto fields() { return std::tie(region, token, size, rights, base.address, base.key); }
};

template <FrameType Type>
struct EmptyFrame {
  static constexpr FrameType kType = Type;
  static auto fields() { return std::tie(); }
};
struct RevokedFrame {
  static constexpr FrameType kType = FrameType::kRevoked;
  std::uint64_t region;
  auto fields() { return std::tie(region); }
};

using ClosingFrame = EmptyFrame<FrameType::kClosing>;
using EndFrame = EmptyFrame<FrameType::kEnd>;
// Filler, then a mark that the peer answers: together they test a standby with real traffic.
using FillFrame = EmptyFrame<FrameType::kFill>;
struct MarkFrame {
  static constexpr FrameType kType = FrameType::kMark;
  std::uint8_t full_size = 0;  // The peer is to test the largest packet before it answers.
  static auto fields() { return std::tie(); }
  auto optional_fields() { return std::tie(full_size); }
};
using MarkedFrame = EmptyFrame<FrameType::kMarked>;
// Its payload is for the session's owner.
using NoteFrame = EmptyFrame<FrameType::kNote>;
inline constexpr std::size_t kNoteBytesMax = transport::kPayloadBytesMin;

struct PingFrame {
  static constexpr FrameType kType = FrameType::kPing;
  std::uint8_t busy;
  std::uint64_t direct_bytes;  // Of the sender's writes and reads, so far.
  auto fields() { return std::tie(busy, direct_bytes); }
};

struct PongFrame {
  static constexpr FrameType kType = FrameType::kPong;
  // The sender's puts and gets on the active link are completing.
  std::uint8_t has_rdma_progress;
  auto fields() { return std::tie(has_rdma_progress); }
};

struct WishFrame {
  static constexpr FrameType kType = FrameType::kWish;
  std::uint64_t serial;
  policy::PathPreference preference;
  auto fields() { return std::tie(serial, preference.kind, preference.path); }
};

struct DrainFrame {
  static constexpr FrameType kType = FrameType::kDrain;
  std::uint64_t serial;
  std::uint8_t paths;  // A bit for each that is drained on the sender's host.
  auto fields() { return std::tie(serial, paths); }
};

struct SuspectFrame {
  static constexpr FrameType kType = FrameType::kSuspect;
  std::uint64_t epoch;
  policy::Cause cause;
  std::uint8_t prefer;
  auto fields() { return std::tie(epoch, cause, prefer); }
};

struct SwitchFrame {
  static constexpr FrameType kType = FrameType::kSwitch;
  std::uint64_t epoch;
  policy::Cause cause;
  std::uint8_t planned;
  auto fields() { return std::tie(epoch, cause, planned); }
};

struct ResumeFrame {
  static constexpr FrameType kType = FrameType::kResume;
  std::uint64_t epoch;
  policy::Cause cause;  // As the sender knows it.
  AckFrame ack;
  std::uint64_t lossy_epoch = 0;  // The latest in which the sender's device may have lost puts.
  auto fields() { return std::tie(epoch, cause, ack.received, ack.consumed, ack.partial); }
  auto optional_fields() { return std::tie(lossy_epoch); }
};

// It may overtake results on another link, so `ack` counts only once `last_refused` is known.
struct ByeFrame {
  static constexpr FrameType kType = FrameType::kBye;
  Errc status;
  Seq last_refused;
  AckFrame ack;
  auto fields() { return std::tie(status, last_refused, ack.received, ack.consumed, ack.partial); }
};

using HeaderBytes = std::array<std::byte, transport::kHeaderBytesMax>;

template <typename Frame>
void encode(Frame frame, ByteWriter& writer) {
  std::apply([&](auto... field) { writer.put(Frame::kType, field...); }, frame.fields());
  if constexpr (requires { frame.optional_fields(); }) {
    std::apply([&](auto... field) { writer.put(field...); }, frame.optional_fields());
  }
}

template <typename Frame>
ByteView encode(const Frame& frame, HeaderBytes& bytes) {
  ByteWriter writer(bytes);
  encode(frame, writer);
  return writer.written();
}

// Bytes past the known fields are ignored, so that a later version may add some. An optional field
// that an earlier version left out reads as zero.
template <typename Frame>
[[nodiscard]] bool decode(ByteView header, Frame& frame) {
  ByteReader reader(header.subspan(1));
  const auto read = [&](auto&... field) { reader.get(field...); };
  std::apply(read, frame.fields());
  const bool whole = reader.ok();
  if constexpr (requires { frame.optional_fields(); }) std::apply(read, frame.optional_fields());
  return whole;
}

template <typename Frame>
[[nodiscard]] bool send_frame(transport::Link& link, const Frame& frame, ByteView payload = {}) {
  HeaderBytes bytes;
  return link.send(encode(frame, bytes), payload);
}

// What was wrong with a peer's frame, or null. Any such error ends the session.
using ProtocolError = const char*;

// Decodes a header and passes the frame to `handle`, which may return a ProtocolError.
template <typename Frame, typename Handle>
ProtocolError with_frame(ByteView header, Handle handle) {
  Frame frame{};
  if (!decode(header, frame)) return "a frame header that is too short";
  if constexpr (std::is_void_v<decltype(handle(frame))>) {
    handle(frame);
    return nullptr;
  } else {
    return handle(frame);
  }
}

// The statuses with which a target may refuse an operation.
constexpr bool is_refusal(Errc status) {
  return status == Errc::kInvalidArgument || status == Errc::kOutOfBounds ||
         status == Errc::kAccessDenied || status == Errc::kRevoked;
}

}  // namespace dts::core
