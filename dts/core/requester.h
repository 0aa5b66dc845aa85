// Sends this end's operations: as puts and gets where it has a key, and otherwise as frames.
#pragma once

#include <cstdint>

#include "dts/core/credits.h"
#include "dts/core/head_sender.h"
#include "dts/core/inflight_rdma.h"
#include "dts/core/key_cache.h"
#include "dts/core/relaxed_puts.h"
#include "dts/core/replay_queue.h"
#include "dts/core/send_quantum.h"
#include "dts/core/stripe/striper.h"

namespace dts::core {

// The middle stage of the data path. A cursor walks the replay queue in order, and every rule on
// whether an operation may leave yet is here: credit, keys, fences and links between operations.
// Replay after a switch is the same walk from an earlier cursor. A DataPlane owns it, on its
// worker's thread.
//
// The rules are applied to the operation at the cursor. If it may leave, the plain operations of
// the same kind behind it leave with it as one run, as far as the credit or its key covers them.
class Requester {
 public:
  Requester(ReplayQueue& queue, InflightRdma& inflight, HeadSender& heads)
      : queue_(queue), inflight_(inflight), heads_(heads) {}

  void set_limits(const Limits& own, const Limits& peer);
  void set_striper(Striper& striper) { striper_ = &striper; }

  // Issues in order until something must wait or the quantum is exhausted. `Stripes` says whether
  // it has a Striper, so that a session with none spends nothing on the question.
  template <bool Stripes>
  void issue(SendQuantum& quantum);
  // Starts an epoch: goes back to the oldest operation that the peer may lack.
  void rewind();
  void shrink() { credits_.shrink(); }
  void pause(bool paused) { paused_ = paused; }
  bool paused() const { return paused_; }
  // From now on, what is in the queue does not wait for the peer's application to make room. A
  // close in the queue has the same effect.
  void begin_closing() { closing_ = true; }
  // Issues nothing from `seq` on.
  void stop_before(Seq seq) { stop_ = seq; }
  // Everything that it will ever issue has left, in this epoch.
  bool has_issued_all() const { return cursor_ >= queue_.end() || cursor_ >= stop_; }

  ProtocolError on_ack(const AckFrame& ack);
  ProtocolError on_key(const KeyFrame& key) { return keys_.on_key(key); }

  // The peer has all that was sent, and its application has yet to make room for more.
  bool waits_for_receiver(Seq last_pull) const;
  // One such case: the oldest operation is a large message that has no receive.
  bool waits_for_large_receive(Seq last_pull) const;
  // Payload sent as frames and not acknowledged yet.
  std::uint64_t framed_bytes_out() const;

  void forget_key(std::uint64_t region) { keys_.forget(region); }

 private:
  // How the operation at the cursor travels. It is settled when its first byte leaves.
  enum class Mode : std::uint8_t { kUndecided, kFrames, kDirect };

  enum class Striping : std::uint8_t { kTaken, kWait, kNotStriped };

  bool may_go_direct() const { return barrier_ <= queue_.received(); }
  bool announce_closing(SendQuantum& quantum);
  bool keeps_order(ReplayEntry& write, SendQuantum& quantum);
  bool needs_issue(const ReplayEntry& entry) const;
  bool must_wait_for_reads(const ReplayEntry& entry);
  bool linked_to_open_write();
  Striping try_striping(ReplayEntry& entry, SendQuantum& quantum);
  bool hand_to_striper(ReplayEntry& entry, SendQuantum& quantum);
  bool issue_next(ReplayEntry& entry, SendQuantum& quantum);
  template <ReplayEntry::Kind OfKind>
  bool issue_plain(ReplayEntry& entry, SendQuantum& quantum);
  bool issue_any(ReplayEntry& entry, SendQuantum& quantum);
  bool issue_entry(ReplayEntry& entry, SendQuantum& quantum);
  bool issue_message(ReplayEntry& entry, SendQuantum& quantum);
  bool issue_message_run(ReplayEntry& first, SendQuantum& quantum);
  bool frame_run(std::span<ReplayEntry> run, SendQuantum& quantum);
  bool issue_message_chunks(ReplayEntry& entry, SendQuantum& quantum);
  bool issue_large_message(ReplayEntry& entry, SendQuantum& quantum);
  bool issue_other(ReplayEntry& entry, SendQuantum& quantum);
  bool issue_write(ReplayEntry& entry, SendQuantum& quantum);
  bool issue_write_frames(ReplayEntry& entry, SendQuantum& quantum);
  bool issue_notice(ReplayEntry& entry, SendQuantum& quantum);
  bool issue_read(ReplayEntry& entry, SendQuantum& quantum);
  bool issue_read_frame(ReplayEntry& entry, SendQuantum& quantum);
  template <ReplayEntry::Kind OfKind>
  bool issue_direct(ReplayEntry& entry, SendQuantum& quantum);
  template <ReplayEntry::Kind OfKind>
  bool issue_direct_run(ReplayEntry& first, SendQuantum& quantum);
  template <ReplayEntry::Kind OfKind>
  bool start_run(std::span<const transport::Transfer> run, std::uint64_t bytes,
                 SendQuantum& quantum);
  bool finish_partial_run(std::span<const transport::Transfer> run, transport::Started started,
                          SendQuantum& quantum);
  bool issue_direct_chunks(ReplayEntry& entry, SendQuantum& quantum);
  std::span<ReplayEntry> run_at_cursor();
  bool goes_direct(const ReplayEntry& entry, Rights needed, SendQuantum& quantum);
  bool waits_for_key(const ReplayEntry& entry, const SendQuantum& quantum) const;
  void mark_issued(ReplayEntry& entry);
  void mark_run_issued(std::size_t count);

  ReplayQueue& queue_;
  InflightRdma& inflight_;
  HeadSender& heads_;
  Credits credits_;
  KeyCache<KeyAskFrame> keys_;  // For the active link, until the next switch.
  Striper* striper_ = nullptr;

  RelaxedPuts relaxed_puts_;
  // The credit after CLOSING, or 0 if the peer lacks that frame.
  std::uint32_t closing_window_ = 0;
  bool paused_ = false;
  bool closing_ = false;
  bool closing_sent_ = false;  // In this epoch.
  Seq stop_ = UINT64_MAX;
  Seq cursor_ = 1;
  Mode mode_ = Mode::kUndecided;
  std::uint32_t offset_ = 0;  // Into the operation at the cursor.
  transport::RemoteKey key_;
  Seq barrier_ = 0;  // No put or get starts until the peer has acknowledged this operation.
  Seq issued_end_ = 1;
};

}  // namespace dts::core
