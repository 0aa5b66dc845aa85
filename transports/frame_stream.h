// Frames on a byte stream: a 4-byte prefix with both sizes, the header, the payload.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "base/bytes.h"
#include "transports/link.h"

namespace dts::transport {

inline constexpr std::size_t kFramePrefixBytes = 4;

inline void put_frame_prefix(ByteWriter& writer, std::size_t header_size,
                             std::size_t payload_size) {
  writer.put(static_cast<std::uint32_t>(header_size | payload_size << 8));
}

struct FramePrefix {
  std::size_t header_size;
  std::size_t payload_size;

  explicit FramePrefix(ByteView bytes) {
    std::uint32_t word = 0;
    ByteReader(bytes).get(word);
    header_size = word & 0xff;
    payload_size = word >> 8;
  }
  bool valid() const {
    return header_size >= 1 && header_size <= kHeaderBytesMax && payload_size <= kPayloadBytesMax;
  }
};

// Parses a stream of frames, which may arrive cut at any byte, into calls to a handler. Each link
// owns one, and calls it from its worker's poll.
class FrameReader {
 public:
  void set_handler(LinkHandler& handler) { handler_ = &handler; }

  // Returns false on a prefix with impossible sizes, after which the stream is useless.
  [[nodiscard]] bool feed(ByteView bytes) {
    offer(bytes);
    return bytes.empty() || feed_in_steps(bytes);
  }

  // For reading a long payload straight into place: where the next bytes of the stream belong, or
  // an empty span if they must go through feed(). Report what was put there with landed().
  ByteSpan receive_buffer();
  void landed(std::size_t size);

 private:
  void offer(ByteView& bytes) {
    if ((partial_size_ | payload_size_) == 0) bytes = bytes.subspan(handler_->take_frames(bytes));
  }
  bool feed_in_steps(ByteView bytes);
  bool feed_header(ByteView& bytes);
  void feed_payload(ByteView& bytes);

  LinkHandler* handler_ = nullptr;
  std::array<std::byte, kFramePrefixBytes + kHeaderBytesMax> partial_{};
  std::size_t partial_size_ = 0;
  std::size_t payload_size_ = 0;  // 0 between frames.
  std::size_t payload_offset_ = 0;
};

}  // namespace dts::transport
