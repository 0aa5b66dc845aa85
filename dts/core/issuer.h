// Walks the log onto the active path: directly where it has a key, else as frames.
#pragma once

#include <cstdint>

#include "dts/core/credits.h"
#include "dts/core/key_cache.h"
#include "dts/core/log.h"
#include "dts/core/outlet.h"
#include "dts/core/relaxed_puts.h"
#include "dts/core/transfers.h"

namespace dts::core {

class Issuer {
 public:
  Issuer(Log& log, Transfers& transfers) : log_(log), transfers_(transfers) {}

  void set_limits(const Limits& own, const Limits& peer);

  // Issues in order until something must wait or the turn is spent.
  void issue(Outlet& outlet);
  // Starts an epoch: goes back to the oldest operation that the peer may lack.
  void rewind();
  void shrink() { credits_.shrink(); }
  void hush(bool hushed) { hushed_ = hushed; }
  // From now on, what is in the log does not wait for the peer's application to make room. A close
  // in the log has the same effect.
  void begin_closing() { closing_ = true; }
  // Issues nothing from `seq` on.
  void stop_before(Seq seq) { stop_ = seq; }
  // Everything that it will ever issue has left, in this epoch.
  bool has_issued_all() const { return cursor_ >= std::min(log_.end(), stop_); }

  Breach on_ack(const AckFrame& ack);
  Breach on_key(const KeyFrame& key) { return keys_.on_key(key); }

  // The peer has all that was sent, and its application has yet to make room for more.
  bool waits_for_receiver(Seq last_pull) const;
  // One such case: the oldest operation is a large message that has no receive.
  bool waits_for_large_receive(Seq last_pull) const;
  // Payload sent as frames and not acknowledged yet.
  std::uint64_t framed_bytes_out() const;

  // In express.cc.
  bool caught_up() const { return cursor_ == log_.end() && !hushed_; }
  bool may_go_direct() const { return barrier_ <= log_.received(); }
  Credits& credits() { return credits_; }
  KeyCache& keys() { return keys_; }
  RelaxedPuts& relaxed_puts() { return relaxed_puts_; }
  void on_all_issued() { cursor_ = issued_end_ = log_.end(); }

 private:
  // How the operation at the cursor travels. It is settled when its first byte leaves.
  enum class Mode : std::uint8_t { kUndecided, kFrames, kDirect };

  bool announce_closing(Outlet& outlet);
  bool keeps_order(Entry& write, Outlet& outlet);
  bool needs_issue(const Entry& entry) const;
  bool must_wait_for_reads(const Entry& entry);
  bool linked_to_open_write();
  bool issue_entry(Entry& entry, Outlet& outlet);
  bool issue_message(Entry& entry, Outlet& outlet);
  bool issue_write(Entry& entry, Outlet& outlet);
  bool issue_write_frames(Entry& entry, Outlet& outlet);
  bool issue_notice(Entry& entry, Outlet& outlet);
  bool issue_read(Entry& entry, Outlet& outlet);
  bool issue_direct(Entry& entry, Outlet& outlet);
  bool goes_direct(const Entry& entry, Rights needed, Outlet& outlet);
  bool waits_for_key(const Entry& entry, const Outlet& outlet) const;
  void mark_issued(Entry& entry);

  Log& log_;
  Transfers& transfers_;
  Credits credits_;
  KeyCache keys_;

  RelaxedPuts relaxed_puts_;
  std::uint32_t closing_window_ =
      0;  // The credit after CLOSING, or 0 if the peer lacks that frame.
  bool closing_ = false;
  bool closing_sent_ = false;  // In this epoch.
  Seq stop_ = UINT64_MAX;
  Seq cursor_ = 1;
  bool hushed_ = false;
  Mode mode_ = Mode::kUndecided;
  std::uint32_t offset_ = 0;  // Into the operation at the cursor.
  transport::RemoteKey key_;
  Seq barrier_ = 0;  // No put or get starts until the peer has acknowledged this operation.
  Seq issued_end_ = 1;
};

}  // namespace dts::core
