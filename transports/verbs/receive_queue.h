// A link's receive slots, which are filled and posted again in a circle.
#pragma once

#include <array>
#include <cstdint>

#include "base/bytes.h"
#include "transports/verbs/completion_queue.h"
#include "transports/verbs/wire.h"

namespace dts::transport::verbs {

// Each slot is posted, filled by a SEND, read, and posted again; the four counters say how far each
// step has come. RcQueues owns it, on the worker's thread.
class ReceiveQueue {
 public:
  static constexpr std::size_t kBufferBytes = kSlots * kSlotBytes;

  ReceiveQueue(ibv_qp* qp, std::uint32_t cq_slot, std::byte* buffer, std::uint32_t key)
      : qp_(qp), buffer_(buffer) {
    for (std::uint32_t slot = 0; slot < kSlots; ++slot) {
      pieces_[slot] = {reinterpret_cast<std::uintptr_t>(buffer + slot * kSlotBytes), kSlotBytes,
                       key};
      requests_[slot] = {.wr_id = WorkId::base(cq_slot) | WorkId::kReceive | slot,
                         .next = &requests_[(slot + 1) % kSlots],
                         .sg_list = &pieces_[slot],
                         .num_sge = 1};
    }
  }
  ReceiveQueue(const ReceiveQueue&) = delete;
  ReceiveQueue& operator=(const ReceiveQueue&) = delete;

  // Whether every receive that was posted has completed, well or not.
  bool settled() const { return completed_ == posted_; }
  // Whether receives are still posted, and none has completed with an error.
  bool has_flushed_none() const { return !settled() && completed_ == filled_; }
  bool has_unread() const { return read_ != filled_; }
  std::uint32_t postable() const { return read_ + kSlots - posted_; }

  // Returns false for a completion that does not continue the stream.
  bool complete(const ibv_wc& completion) {
    const std::uint32_t slot = filled_ % kSlots;
    if (completed_++ != filled_ || completion.status != IBV_WC_SUCCESS ||
        WorkId::number(completion.wr_id) != slot || completion.opcode != IBV_WC_RECV ||
        completion.byte_len > kSlotBytes) [[unlikely]] {
      return false;
    }
    sizes_[slot] = completion.byte_len;
    ++filled_;
    return true;
  }

  // The oldest unread SEND, which stays in place until the next post().
  ByteView read() {
    const std::uint32_t slot = read_++ % kSlots;
    return {buffer_ + slot * kSlotBytes, sizes_[slot]};
  }

  // Posts the postable slots, of which there must be some. Returns the status of the call.
  int post() {
    ibv_recv_wr& first = requests_[posted_ % kSlots];
    posted_ += postable();
    ibv_recv_wr& last = requests_[(posted_ - 1) % kSlots];
    ibv_recv_wr* const after_last = std::exchange(last.next, nullptr);
    ibv_recv_wr* refused;
    const int status = ibv_post_recv(qp_, &first, &refused);
    last.next = after_last;
    return status;
  }

 private:
  ibv_qp* qp_;
  std::byte* buffer_;
  std::uint32_t posted_ = 0;
  std::uint32_t completed_ = 0;
  std::uint32_t filled_ = 0;
  std::uint32_t read_ = 0;
  std::array<std::uint32_t, kSlots> sizes_{};
  std::array<ibv_sge, kSlots> pieces_;
  std::array<ibv_recv_wr, kSlots> requests_;
};

}  // namespace dts::transport::verbs
