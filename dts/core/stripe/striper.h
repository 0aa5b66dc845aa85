// Spreads large writes, reads and messages over several links.
#pragma once

#include <deque>
#include <vector>

#include "dts/core/inflight_rdma.h"
#include "dts/core/stripe/rail_set.h"
#include "policy/stripe/share_meter.h"

namespace dts::core {

// Cuts the operations that it is given into chunks, in order, and gives each to a rail. It keeps an
// operation until all of its chunks are confirmed, across any number of switches, and sends again
// only those that a failed rail held.
//
// Three rules keep the order, although nothing orders two links:
//
//   1. The Requester hands an operation over only when its own earlier writes are in place.
//   2. The Requester issues nothing itself behind a striped write that is not in place.
//   3. A chunk waits for the chunks of earlier writes that it overlaps.
//
// A DataPlane owns it, on its worker's thread, if both ends have agreed to stripe.
class Striper final : private ChunkSender::Owner {
 public:
  struct Totals {
    std::uint64_t direct_bytes = 0;
    std::uint64_t one_sided_bytes = 0;  // The part of those that the peer's software never saw.
    std::uint64_t framed_bytes = 0;
    std::uint64_t served_bytes = 0;  // The peer's writes and reads that came as frames.
    // The part of DataPlane::bytes_moved() that did not cross the active link.
    std::uint64_t bytes_elsewhere = 0;
  };

  Striper(const RailSet::Parts& parts, const InflightRdma& inflight)
      : settings_(parts.settings),
        queue_(parts.queue),
        inflight_(inflight),
        now_(parts.now),
        rails_(parts, *this) {}

  RailSet& rails() { return rails_; }
  const RailSet& rails() const { return rails_; }
  // The link that the Requester uses, from now on. Null while there is none.
  void set_active(Rail* rail) { active_ = rail; }
  void on_gone(Rail& rail);

  // Whether to hand it the write or read `seq`, which has not left.
  bool wants(Seq seq) const;
  // For rule 1: proves the writes up to `seq`, which have all been issued on the active link.
  // Returns true if they need no more proof.
  bool prove_writes(Seq seq);
  // `key` is the Requester's for the region, or null.
  void add(Seq seq, const KeyFrame* key);
  // For rule 2.
  bool has_open_write(Seq up_to) const;

  bool wants_message(std::uint32_t size) const;
  // Takes the rest of a message that the peer has pulled, if it wants to.
  bool add_message(const PullFrame& pull, ByteView grants);
  // How far that message is in place at the peer, with no gap.
  std::uint32_t confirmed_end(Seq message) const;
  // The peer pulls again in each epoch. No payload may leave until those that were dropped have
  // finished, or a late chunk could land in a receive that has completed.
  void drop_messages();
  bool has_dropped_messages() const { return dropped_messages_ != 0; }

  bool idle() const { return operations_.empty(); }
  bool has_work() const { return !idle() || rails_.has_work() || proof_due_; }
  // Takes one turn on every rail, but cuts no new chunk if `paused`. Returns whether it wants
  // another even if nothing else happens.
  bool pump(bool paused);
  // Call it in each poll after pump(). Outside a poll the time may be old.
  void start_clocks();

  void forget_key(std::uint64_t region);
  // Returns its part of the entry's `direct_out`.
  std::uint32_t on_buffer_replaced(Seq seq);
  // Touches no buffer from now on, but through the transfers that have started.
  void drop_all();
  // Every link is fenced, and the session has ended.
  void clear();

  const Totals& totals() const { return totals_; }
  const policy::ShareMeter& shares() const { return shares_; }

 private:
  void on_confirmed(const Chunk& chunk, std::size_t path, bool was_direct) override;
  void on_refused(const Chunk& chunk, Errc status) override;

  bool is_usable(const Rail& rail) const;
  bool has_rails_for(std::uint64_t bytes) const;
  bool is_large(Seq seq) const;
  StripedOperation& push(Seq seq, std::uint32_t offset);
  void drop(StripedOperation& operation);
  void close(const Chunk& chunk);
  void release_if_finished(const StripedOperation& operation);
  void pop_finished();
  void count_served_bytes();
  bool send_again();
  void cut_chunks();
  std::uint32_t clear_bytes(const StripedOperation& operation) const;
  std::uint32_t start(const Chunk& rest);
  std::uint32_t start_among(std::span<Rail* const> rails, const Chunk& rest);

  const Settings& settings_;
  ReplayQueue& queue_;
  const InflightRdma& inflight_;
  const TimePoint& now_;
  RailSet rails_;
  Rail* active_ = nullptr;

  // In the order of their coming. A deque keeps their addresses, which chunks hold.
  std::deque<StripedOperation> operations_;
  std::size_t wholly_cut_ = 0;  // The leading ones.
  std::vector<Chunk> lost_;     // To be sent again.
  std::uint64_t uncut_bytes_ = 0;
  std::size_t dropped_messages_ = 0;
  bool proof_due_ = false;
  bool has_new_clock_ = false;  // A rail has become busy, and waits for start_clocks().

  Totals totals_;
  policy::ShareMeter shares_;
};

}  // namespace dts::core
