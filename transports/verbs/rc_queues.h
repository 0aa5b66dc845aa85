// The two queues of a reliable connection, and the flow control between them.
#pragma once

#include <cstddef>
#include <cstdint>

#include "transports/frame_stream.h"
#include "transports/verbs/credits.h"
#include "transports/verbs/queue_pair.h"
#include "transports/verbs/receive_queue.h"
#include "transports/verbs/send_queue.h"

namespace dts::transport::verbs {

// Turns received SENDs into credits and frames, and returns their slots to the peer. An RcLink owns
// it, and only that link's worker calls it. It reports problems to its caller and never ends the
// link itself. All of it is inline, because every message passes through it.
class RcQueues {
 public:
  // The receive slots, and then the send ring.
  static constexpr std::size_t kBufferBytes = ReceiveQueue::kBufferBytes + SendQueue::kBufferBytes;
  static constexpr std::uint32_t kCompletionsMax = SendQueue::kDepth + kSlots;

  enum class Received { kFrames, kUpdate, kBadCreditHeader, kBadFramePrefix };

  static QueuePair::Shape shape(std::uint32_t inline_bytes) {
    return {.sends = SendQueue::kDepth,
            .receives = kSlots,
            .buffer_bytes = kBufferBytes + 1,  // SendQueue::read_byte() lands in the last one.
            .sink_offset = ReceiveQueue::kBufferBytes,
            .inline_bytes = inline_bytes};
  }

  // `pair` has that shape.
  RcQueues(const QueuePair& pair, const Device& device, std::uint32_t cq_slot)
      : receives_(pair.get(), cq_slot, pair.buffer(), pair.buffer_key()),
        sends_(pair, device, cq_slot, pair.buffer() + ReceiveQueue::kBufferBytes, credits_) {}

  SendQueue& sends() { return sends_; }
  const SendQueue& sends() const { return sends_; }
  ReceiveQueue& receives() { return receives_; }
  const ReceiveQueue& receives() const { return receives_; }

  void set_handler(LinkHandler& handler) { reader_.set_handler(handler); }
  // Keeps one of the peer's receive slots out of the credits, for SendQueue::send_nothing().
  void keep_slot() { credits_.keep_slot(); }

  // Takes the credits of the oldest unread SEND, and gives its frames to the handler.
  Received read() {
    const ByteView send = receives_.read();
    SendKind kind{};
    if (!credits_.read_header(send, kind)) [[unlikely]]
      return Received::kBadCreditHeader;
    if (kind == SendKind::kUpdate) return Received::kUpdate;
    if (!reader_.feed(send.subspan(kSendHeaderBytes))) [[unlikely]]
      return Received::kBadFramePrefix;
    return Received::kFrames;
  }

  // Posts again the slots that have been read, `updates` of which held an update, and owes them to
  // the peer. Returns the status of the call.
  int repost(std::uint32_t updates) {
    const std::uint32_t slots = receives_.postable();
    if (slots == 0) return 0;
    if (const int status = receives_.post()) [[unlikely]]
      return status;
    credits_.owe(slots - updates, updates);
    return 0;
  }

  // Queues a credit update if one is due and has room. Returns whether it did.
  bool queue_update() { return credits_.update_is_due() && sends_.send_update(); }

 private:
  Credits credits_;
  FrameReader reader_;
  ReceiveQueue receives_;
  SendQueue sends_;
};

}  // namespace dts::transport::verbs
