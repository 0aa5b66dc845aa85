// Sends the payloads of large messages, once the peer has pulled them.
#pragma once

#include <cstdint>

#include "base/ring.h"
#include "dts/core/head_sender.h"
#include "dts/core/inflight_rdma.h"
#include "dts/core/replay_queue.h"
#include "dts/core/send_quantum.h"

namespace dts::core {

// A large message is announced by the Requester, and waits in the replay queue until the peer has a
// receive for it and sends PULL. This sends the pulled payloads in order: as puts where the peer
// gave a key for its buffer, and as frames otherwise. A PULL can come while the message's head is
// still leaving, which then goes first. A DataPlane owns it, on its worker's thread.
class RendezvousSender {
 public:
  RendezvousSender(ReplayQueue& queue, InflightRdma& inflight, HeadSender& heads)
      : queue_(queue), inflight_(inflight), heads_(heads) {}

  ProtocolError on_pull(const PullFrame& pull) {
    const ReplayEntry* entry = queue_.find(pull.seq);
    // Pulls come in order, once an epoch, so the queue's depth bounds them.
    if (entry == nullptr || entry->kind != ReplayEntry::Kind::kLargeMessage || !entry->issued ||
        entry->done || pull.offset >= entry->size || pull.seq <= last_pull_) {
      return "a pull for no waiting message";
    }
    last_pull_ = pull.seq;
    pulls_.push(pull);
    heads_.on_pull(pull);
    return nullptr;
  }

  void feed(SendQuantum& quantum) {
    while (!pulls_.empty() && !quantum.exhausted()) {
      PullFrame& pull = pulls_.front();
      ReplayEntry* entry = queue_.find(pull.seq);
      if (entry == nullptr || entry->done || pull.offset == entry->size) {
        pulls_.pop();
        placed_ = 0;
      } else if (!heads_.send(pull.seq, quantum) || !feed_chunk(pull, *entry, quantum)) {
        return;
      }
    }
  }

  bool idle() const { return pulls_.empty(); }
  Seq last_pull() const { return last_pull_; }

  // The peer pulls again in each epoch.
  void clear() {
    pulls_.clear();
    last_pull_ = 0;
    placed_ = 0;
  }

 private:
  bool feed_chunk(PullFrame& pull, ReplayEntry& entry, SendQuantum& quantum) {
    ByteView payload;
    if (pull.granted == 0 || !quantum.direct() || entry.frames_only) {
      payload = entry.local.bytes_at(pull.offset, quantum.payload_bytes_max());
    } else if (placed_ == 0) {
      placed_ = inflight_.start_chunk(pull.seq, entry, pull.offset, pull.buffer, quantum);
      if (placed_ == 0) return false;
    }
    if (!quantum.send(PayloadFrame{pull.seq, pull.offset, placed_}, payload)) return false;
    pull.offset += placed_ + static_cast<std::uint32_t>(payload.size());
    placed_ = 0;
    return true;
  }

  ReplayQueue& queue_;
  InflightRdma& inflight_;
  HeadSender& heads_;
  Ring<PullFrame> pulls_;
  Seq last_pull_ = 0;
  std::uint32_t placed_ = 0;  // Put, but the frame that says so has not left.
};

}  // namespace dts::core
