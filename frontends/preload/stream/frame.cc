#include "frontends/preload/stream/frame.h"

namespace dts::preload {

void Frame::encode_header(ByteSpan into) const {
  ByteWriter(into).put(kind, stream, value, static_cast<std::uint32_t>(payload.size()));
}

std::optional<Frame> Frame::decode(ByteReader& message) {
  Frame frame;
  std::uint32_t size = 0;
  message.get(frame.kind, frame.stream, frame.value, size);
  frame.payload = message.get_bytes(size);
  if (!message.ok() || frame.kind < Kind::kHello || frame.kind > Kind::kDetach) return std::nullopt;
  return frame;
}

}  // namespace dts::preload
