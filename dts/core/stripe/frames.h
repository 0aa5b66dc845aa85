// The frames of striping, which only a peer that has agreed to it is sent. docs/protocol.md says
// what each means.
#pragma once

#include "dts/core/frames.h"
#include "policy/path_index.h"

namespace dts::core {

// Each end numbers its links from 1. A frame names a link by the number that its target gave it.
using RailId = std::uint32_t;

// Chunks that may be unanswered on one link.
inline constexpr std::size_t kRailChunksMax = 1024;

struct RailFrame {
  static constexpr FrameType kType = FrameType::kRail;
  RailId id;
  std::uint32_t payload_bytes_max;
  auto fields() { return std::tie(id, payload_bytes_max); }
};

template <FrameType Type>
struct RailIdFrame {
  static constexpr FrameType kType = Type;
  RailId id;
  auto fields() { return std::tie(id); }
};
using RailFenceFrame = RailIdFrame<FrameType::kRailFence>;
using RailFencedFrame = RailIdFrame<FrameType::kRailFenced>;

struct RailKeyAskFrame : KeyAskFrame {
  static constexpr FrameType kType = FrameType::kRailKeyAsk;
};
struct RailKeyFrame : KeyFrame {
  static constexpr FrameType kType = FrameType::kRailKey;
};

// These two describe the whole operation, so that no part of one that is refused is applied.
struct ChunkWriteFrame {
  static constexpr FrameType kType = FrameType::kChunkWrite;
  Target at;
  std::uint32_t size, offset;
  auto fields() { return std::tie(at.region, at.token, at.start, size, offset); }
};
struct ChunkReadFrame {
  static constexpr FrameType kType = FrameType::kChunkRead;
  Target at;
  std::uint32_t size, offset, length;
  auto fields() { return std::tie(at.region, at.token, at.start, size, offset, length); }
};

struct ChunkPayloadFrame {
  static constexpr FrameType kType = FrameType::kChunkPayload;
  Seq seq;
  std::uint32_t offset;
  auto fields() { return std::tie(seq, offset); }
};

// Answers the link's oldest unanswered chunk. A read's bytes are its payload.
struct ChunkDoneFrame {
  static constexpr FrameType kType = FrameType::kChunkDone;
  Errc status;
  auto fields() { return std::tie(status); }
};

// The key to a receive's buffer on one link.
struct Grant {
  RailId rail;
  transport::RemoteKey buffer;
};
inline constexpr std::size_t kGrantBytes = 16;
// The payload of a PULL: at most one grant for each path.
using GrantBytes = std::array<std::byte, kGrantBytes * policy::PathSet().size()>;

}  // namespace dts::core
