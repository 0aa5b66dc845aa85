// This end's operations, from their post until none of them can need replay.
#pragma once

#include <cstdint>

#include "base/ring.h"
#include "dts/core/byte_ring.h"
#include "dts/core/frames.h"
#include "dts/core/ports.h"
#include "dts/core/settings.h"
#include "dts/core/sg_list.h"
#include "dts/operation.h"

namespace dts::core {

struct EntryHead {
  enum class Kind : std::uint8_t { kMessage, kLargeMessage, kWrite, kRead, kAtomic, kFlush };

  Kind kind = Kind::kFlush;
  std::uint8_t flags = 0;  // As on the wire.
  Errc status = Errc::kOk;
  bool fence = false;
  bool done = false;         // Its outcome is known, as far as its completion goes.
  bool issued = false;       // Some of it has left, in any epoch.
  bool frames_only = false;  // The peer's NIC refused it, so its software must decide.
  bool padding = false;      // Named, so that one store sets them all.
};

struct EntryState : EntryHead {
  std::uint32_t confirmed = 0;   // Leading bytes that need no replay.
  std::uint32_t direct_out = 0;  // Puts and gets that still hold its buffer.
  std::uint32_t size = 0;
  std::uint32_t notice = 0;
  std::uint64_t id = 0;
  Target at;
  std::uint64_t value = 0;  // An atomic's operand, then its result; a message's place in the ring.
  std::uint64_t expected = 0;

  bool failed() const { return status != Errc::kOk; }
  // It completes early, but only the peer's software can release it.
  bool needs_ack() const { return kind == Kind::kMessage || (flags & kWithNotice) != 0; }
};

struct ReplayEntry : EntryState {
  SgList local;  // Keeps its capacity when the slot is reused.
};

// Entries are [first(), end()). Those before the first incomplete one have had their event.
class ReplayQueue {
 public:
  ReplayQueue(const Settings& settings, EventWriter events);

  // False when the log is full. A wrong operation is taken, and fails alone in its turn.
  [[nodiscard]] bool append(const Operation& operation);

  Seq first() const { return entries_.head(); }
  Seq end() const { return entries_.tail(); }
  bool empty() const { return entries_.empty(); }
  ReplayEntry& at(Seq seq) { return entries_.at(seq); }
  ReplayEntry* find(Seq seq) { return seq - first() < entries_.size() ? &at(seq) : nullptr; }
  // Part of a small message's copy.
  ByteView body(const ReplayEntry& entry, std::size_t offset, std::size_t limit) const;

  Seq received() const { return received_; }
  Seq consumed() const { return consumed_; }
  Seq last_refused() const { return last_refused_; }
  std::uint64_t completed() const { return complete_next_ - 1; }
  std::uint64_t confirmed_bytes() const { return confirmed_bytes_; }
  bool closing() const { return close_ != 0; }
  bool closed() const { return closing() && complete_next_ > close_; }
  bool reads_open_before(Seq seq);

  // Sends and notices that have reported success, and that the peer has yet to acknowledge.
  std::size_t count_unconfirmed() const;
  // The oldest operation whose buffer is still the log's, or end().
  Seq first_with_buffer() const;

  // A put is done when the peer's NIC has acknowledged it, which can be before it is in memory.
  // Only word from the peer's software proves that.
  Seq last_completed_write() const { return last_completed_write_; }
  void on_writes_proven(Seq seq) { proven_ = std::max(proven_, seq); }
  // The peer's device may have lost the puts after `received`, so pending writes start over.
  // Returns false if a write that has completed may be among them.
  [[nodiscard]] bool distrust_puts(Seq received);

  // `issued_end` is past the last operation that the peer can know of.
  ProtocolError on_ack(const AckFrame& ack, Seq issued_end);
  ProtocolError on_result(const ResultFrame& result);
  // The first `bytes` of a write are in place, or those of a read have arrived.
  void confirm(ReplayEntry& entry, std::uint32_t bytes);

  // Emits the events that are due, and drops the entries that are no longer needed.
  void advance();
  void shrink();
  // Ends every pending operation. No path may hold a buffer any more.
  void fail_all(bool peer_closed);

  // In express.cc.
  bool allows_express() const { return !newest_failed_ && !closing(); }
  std::span<ReplayEntry> spare_run(std::size_t wanted) {
    if (wanted > 1) entries_.expect_runs(wanted);
    return entries_.spare_run();
  }
  ByteRing& bodies() { return bodies_; }
  void push_directs(std::size_t count) { entries_.push_filled(count); }
  inline void push_messages(std::span<const ReplayEntry> messages, std::size_t bytes);
  inline std::uint64_t complete_directs(std::size_t count);

 private:
  Errc describe(ReplayEntry& entry, const Operation& operation) const;
  void retire_received(Seq received);
  void fail(Seq seq, Errc status);
  void complete(const ReplayEntry& entry);

  const Settings& settings_;
  EventWriter events_;
  Ring<ReplayEntry> entries_;
  ByteRing bodies_;
  Seq reads_done_before_ = 1;
  Seq complete_next_ = 1;
  Seq received_ = 0;
  Seq consumed_ = 0;
  Seq last_refused_ = 0;
  Seq last_large_ = 0;  // The newest large message.
  Seq last_completed_write_ = 0;
  Seq proven_ = 0;
  Seq close_ = 0;
  bool newest_failed_ = false;  // Outlives the entry, for the next linked operation.
  std::uint64_t confirmed_bytes_ = 0;
};

}  // namespace dts::core
