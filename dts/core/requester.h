// Walks the log onto the active path: directly where it has a key, else as frames.
#pragma once

#include <cstdint>

#include "dts/core/credits.h"
#include "dts/core/inflight_rdma.h"
#include "dts/core/key_cache.h"
#include "dts/core/relaxed_puts.h"
#include "dts/core/replay_queue.h"
#include "dts/core/send_quantum.h"

namespace dts::core {

class Requester {
 public:
  Requester(ReplayQueue& queue, InflightRdma& transfers) : queue_(queue), inflight_(transfers) {}

  void set_limits(const Limits& own, const Limits& peer);

  // Issues in order until something must wait or the turn is spent.
  void issue(SendQuantum& quantum);
  // Starts an epoch: goes back to the oldest operation that the peer may lack.
  void rewind();
  void shrink() { credits_.shrink(); }
  void pause(bool paused) { paused_ = paused; }
  // From now on, what is in the log does not wait for the peer's application to make room. A close
  // in the log has the same effect.
  void begin_closing() { closing_ = true; }
  // Issues nothing from `seq` on.
  void stop_before(Seq seq) { stop_ = seq; }
  // Everything that it will ever issue has left, in this epoch.
  bool has_issued_all() const { return cursor_ >= std::min(queue_.end(), stop_); }

  ProtocolError on_ack(const AckFrame& ack);
  ProtocolError on_key(const KeyFrame& key) { return keys_.on_key(key); }

  // The peer has all that was sent, and its application has yet to make room for more.
  bool waits_for_receiver(Seq last_pull) const;
  // One such case: the oldest operation is a large message that has no receive.
  bool waits_for_large_receive(Seq last_pull) const;
  // Payload sent as frames and not acknowledged yet.
  std::uint64_t framed_bytes_out() const;

  // In express.cc.
  bool caught_up() const { return cursor_ == queue_.end() && !paused_; }
  bool may_go_direct() const { return barrier_ <= queue_.received(); }
  Credits& credits() { return credits_; }
  KeyCache& keys() { return keys_; }
  RelaxedPuts& relaxed_puts() { return relaxed_puts_; }
  void on_all_issued() { cursor_ = issued_end_ = queue_.end(); }

 private:
  // How the operation at the cursor travels. It is settled when its first byte leaves.
  enum class Mode : std::uint8_t { kUndecided, kFrames, kDirect };

  bool announce_closing(SendQuantum& quantum);
  bool keeps_order(ReplayEntry& write, SendQuantum& quantum);
  bool needs_issue(const ReplayEntry& entry) const;
  bool must_wait_for_reads(const ReplayEntry& entry);
  bool linked_to_open_write();
  bool issue_entry(ReplayEntry& entry, SendQuantum& quantum);
  bool issue_message(ReplayEntry& entry, SendQuantum& quantum);
  bool issue_write(ReplayEntry& entry, SendQuantum& quantum);
  bool issue_write_frames(ReplayEntry& entry, SendQuantum& quantum);
  bool issue_notice(ReplayEntry& entry, SendQuantum& quantum);
  bool issue_read(ReplayEntry& entry, SendQuantum& quantum);
  bool issue_direct(ReplayEntry& entry, SendQuantum& quantum);
  bool goes_direct(const ReplayEntry& entry, Rights needed, SendQuantum& quantum);
  bool waits_for_key(const ReplayEntry& entry, const SendQuantum& quantum) const;
  void mark_issued(ReplayEntry& entry);

  ReplayQueue& queue_;
  InflightRdma& inflight_;
  Credits credits_;
  KeyCache keys_;

  RelaxedPuts relaxed_puts_;
  std::uint32_t closing_window_ =
      0;  // The credit after CLOSING, or 0 if the peer lacks that frame.
  bool closing_ = false;
  bool closing_sent_ = false;  // In this epoch.
  Seq stop_ = UINT64_MAX;
  Seq cursor_ = 1;
  bool paused_ = false;
  Mode mode_ = Mode::kUndecided;
  std::uint32_t offset_ = 0;  // Into the operation at the cursor.
  transport::RemoteKey key_;
  Seq barrier_ = 0;  // No put or get starts until the peer has acknowledged this operation.
  Seq issued_end_ = 1;
};

}  // namespace dts::core
