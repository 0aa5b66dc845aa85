// Serves the peer's chunks that come as frames on one link.
#pragma once

#include "base/ring.h"
#include "dts/core/receive_matcher.h"
#include "dts/core/region_access.h"
#include "dts/core/stripe/frames.h"

namespace dts::core {

// It does for a link what a NIC does with puts and gets: it checks each access, applies it at once,
// and answers in order. The sender keeps all order between operations. A Rail owns it, on its
// worker's thread.
class ChunkResponder {
 public:
  ChunkResponder(const RegionAccess& regions, ReceiveMatcher& matcher)
      : regions_(regions), matcher_(matcher) {}

  // Each begin_ function is followed by receive_buffer() for each piece, and then by finish().
  ProtocolError begin_write(const ChunkWriteFrame& frame, std::size_t size);
  ProtocolError begin_payload(const ChunkPayloadFrame& frame, std::size_t size);
  ByteSpan receive_buffer(std::size_t offset);
  // Returns the bytes that it has written to a region.
  std::size_t finish();

  ProtocolError on_read(const ChunkReadFrame& frame, std::size_t payload_bytes_max);
  ProtocolError on_key_ask(const KeyAskFrame& frame);

  bool has_replies() const { return !answers_.empty() || !key_asks_.empty(); }
  void send_replies(SendQuantum& quantum);

 private:
  // Only a read has a length.
  struct Answer {
    Errc status = Errc::kOk;
    ChunkReadFrame read{};
  };

  ProtocolError check_room() const {
    return answers_.size() < kRailChunksMax ? nullptr : "too many chunks";
  }

  const RegionAccess& regions_;
  ReceiveMatcher& matcher_;

  // The chunk that is arriving: of a large message if `payload_.seq` is set, and else of a write.
  ChunkPayloadFrame payload_{};
  ChunkWriteFrame write_{};
  std::size_t write_size_ = 0;
  Errc status_ = Errc::kOk;

  Ring<Answer> answers_;
  Ring<KeyAskFrame> key_asks_;
};

}  // namespace dts::core
