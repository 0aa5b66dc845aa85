#include "dts/core/issuer.h"

#include <algorithm>

#include "base/out_of_memory.h"

namespace dts::core {

using Kind = Entry::Kind;

void Issuer::set_limits(const Limits& own, const Limits& peer) {
  credits_.set_window(peer.inbox_bytes);
  if (peer.takes_closing) {
    closing_window_ = std::min(peer.inbox_bytes, Limits::kInboxBytesMax) + closing_credit(own);
  }
}

void Issuer::issue(Outlet& outlet) try {
  if (hushed_ || ((closing_ || log_.closing()) && !announce_closing(outlet))) [[unlikely]]
    return;
  if (cursor_ < log_.first()) [[unlikely]] {  // It failed and left the log while it waited here.
    cursor_ = log_.first();
    mode_ = Mode::kUndecided;
  }
  for (; !has_issued_all() && !outlet.spent(); ++cursor_, mode_ = Mode::kUndecided) {
    Entry& entry = log_.at(cursor_);
    if (!needs_issue(entry)) [[unlikely]]
      continue;
    if (must_wait_for_reads(entry) || !issue_entry(entry, outlet)) return;
  }
} catch (const std::bad_alloc&) {
  // Some of it may have left.
  if (Entry* entry = log_.find(cursor_)) mark_issued(*entry);
  throw;
}

// Returns whether the log may go on.
bool Issuer::announce_closing(Outlet& outlet) {
  if (closing_sent_ || closing_window_ == 0) return true;
  closing_sent_ = outlet.send(ClosingFrame{});
  if (closing_sent_) credits_.widen_window(closing_window_);
  return closing_sent_;
}

void Issuer::rewind() {
  closing_sent_ = false;
  relaxed_puts_ = {};
  cursor_ = log_.first();
  mode_ = Mode::kUndecided;
  barrier_ = 0;
  hushed_ = false;
  keys_.clear();
  credits_.refund_after(log_.received());
}

Breach Issuer::on_ack(const AckFrame& ack) {
  if (const Breach breach = log_.on_ack(ack, issued_end_)) return breach;
  credits_.on_consumed(ack.consumed);
  return nullptr;
}

std::uint64_t Issuer::framed_bytes_out() const {
  std::uint64_t bytes = 0;
  for (Seq seq = std::max(log_.first(), log_.received() + 1); seq <= cursor_; ++seq) {
    const Entry* entry = log_.find(seq);
    if (entry == nullptr || (seq == cursor_ && mode_ == Mode::kUndecided)) break;
    if (entry->direct_out == 0 && (entry->kind == Kind::kMessage || entry->kind == Kind::kWrite)) {
      bytes +=
          std::max(seq == cursor_ ? offset_ : entry->size, entry->confirmed) - entry->confirmed;
    }
  }
  return bytes;
}

bool Issuer::waits_for_large_receive(Seq last_pull) const {
  const Seq oldest = log_.completed() + 1;
  const Entry* entry = log_.find(oldest);
  return entry != nullptr && entry->kind == Kind::kLargeMessage && oldest <= log_.received() &&
         oldest > last_pull;
}

bool Issuer::waits_for_receiver(Seq last_pull) const {
  if (waits_for_large_receive(last_pull)) return true;
  const Entry* next = log_.find(cursor_);
  return next != nullptr && credits_.all_received(log_.received()) &&
         (next->needs_ack() || next->kind == Kind::kLargeMessage) &&
         !credits_.allows(next->kind == Kind::kMessage ? next->size : 0);
}

bool Issuer::needs_issue(const Entry& entry) const {
  if (entry.failed()) return false;
  // `received` says nothing of a read's data, which travels the other way.
  if (entry.kind == Kind::kRead) return !entry.done;
  return cursor_ > log_.received();
}

// A read can still fail after the target has moved on, so an operation linked to one waits for it.
bool Issuer::must_wait_for_reads(const Entry& entry) {
  if (entry.fence) return log_.reads_open_before(cursor_);
  if ((entry.flags & kLinked) == 0) [[likely]]
    return false;
  const Entry* before = log_.find(cursor_ - 1);
  return before != nullptr && before->kind == Kind::kRead && !before->done;
}

// A put that has landed can still be refused in its replay, if its region is revoked meanwhile. A
// frame behind it would rule that replay out, but another put does not.
bool Issuer::linked_to_open_write() {
  for (Seq seq = cursor_; seq > log_.first() && (log_.at(seq).flags & kLinked) != 0;) {
    const Entry& before = log_.at(--seq);
    if (before.kind == Kind::kWrite) return !before.done;
  }
  return false;
}

// Each returns whether the whole operation has now left.
bool Issuer::issue_entry(Entry& entry, Outlet& outlet) {
  switch (entry.kind) {
    case Kind::kMessage:
      return issue_message(entry, outlet);
    case Kind::kWrite:
      return issue_write(entry, outlet);
    case Kind::kRead:
      return issue_read(entry, outlet);
    case Kind::kLargeMessage:
      if (!credits_.allows(0) || !outlet.send(AnnounceFrame{cursor_, entry.flags, entry.size})) {
        return false;
      }
      credits_.charge(cursor_, 0);
      break;
    case Kind::kAtomic:
      if (!outlet.send(AtomicFrame{cursor_, entry.flags, entry.at, entry.value, entry.expected})) {
        return false;
      }
      barrier_ = cursor_;
      break;
    case Kind::kFlush:
      if (!outlet.send(FlushFrame{cursor_, entry.flags})) return false;
      break;
  }
  mark_issued(entry);
  return true;
}

bool Issuer::issue_message(Entry& entry, Outlet& outlet) {
  if (mode_ == Mode::kUndecided) {
    if (!credits_.allows(entry.size)) return false;
    offset_ = 0;
  }
  do {
    const ByteView body = log_.body(entry, offset_, outlet.payload_bytes_max());
    if (!outlet.send(MessageFrame{cursor_, entry.flags, entry.size, offset_}, body)) return false;
    if (mode_ == Mode::kUndecided) {
      mode_ = Mode::kFrames;
      credits_.charge(cursor_, entry.size);
      mark_issued(entry);
    }
    offset_ += static_cast<std::uint32_t>(body.size());
  } while (offset_ < entry.size);
  return true;
}

bool Issuer::issue_write(Entry& entry, Outlet& outlet) {
  // The application may have its buffer back, and the target may have moved on.
  if (entry.done) [[unlikely]]
    return issue_notice(entry, outlet);
  if (!goes_direct(entry, Rights::kWrite, outlet)) {
    return !waits_for_key(entry, outlet) && issue_write_frames(entry, outlet);
  }
  return issue_direct(entry, outlet) && issue_notice(entry, outlet);
}

bool Issuer::issue_write_frames(Entry& entry, Outlet& outlet) {
  while (true) {
    const ByteView chunk = entry.local.bytes_at(offset_, outlet.payload_bytes_max());
    const bool last = offset_ + chunk.size() == entry.size;
    const auto flags = static_cast<std::uint8_t>(last ? entry.flags : entry.flags & ~kWithNotice);
    const bool with_notice = (flags & kWithNotice) != 0;
    if (with_notice && !credits_.allows(0)) return false;
    if (!outlet.send(WriteFrame{cursor_, flags, entry.at, entry.size, offset_, entry.notice},
                     chunk)) {
      return false;
    }
    if (with_notice) credits_.charge(cursor_, 0);
    mode_ = Mode::kFrames;
    barrier_ = cursor_;
    mark_issued(entry);
    offset_ += static_cast<std::uint32_t>(chunk.size());
    if (last) return true;
    if (outlet.spent()) return false;
  }
}

bool Issuer::issue_notice(Entry& entry, Outlet& outlet) {
  if ((entry.flags & kWithNotice) == 0) return true;
  if (!credits_.allows(0) || !outlet.send(NoticeFrame{cursor_, entry.notice})) return false;
  credits_.charge(cursor_, 0);
  return true;
}

bool Issuer::issue_read(Entry& entry, Outlet& outlet) {
  if (goes_direct(entry, Rights::kRead, outlet)) return issue_direct(entry, outlet);
  if (waits_for_key(entry, outlet)) return false;
  if (!outlet.send(ReadFrame{cursor_, entry.flags, entry.at, entry.size, offset_})) return false;
  mark_issued(entry);
  return true;
}

bool Issuer::issue_direct(Entry& entry, Outlet& outlet) {
  // The peer's NIC would overtake what its software has yet to apply.
  if (!may_go_direct()) return false;
  const bool begins_write = mode_ == Mode::kUndecided && entry.kind == Kind::kWrite;
  if (begins_write && (linked_to_open_write() || !keeps_order(entry, outlet))) return false;
  while (offset_ < entry.size) {
    const std::uint32_t size = transfers_.start(cursor_, entry, offset_, key_, outlet);
    if (size == 0) return false;
    mark_issued(entry);
    if (std::exchange(mode_, Mode::kDirect) == Mode::kUndecided && begins_write) {
      keys_.is_relaxed() ? relaxed_puts_.add(cursor_, entry.at, entry.size, log_.received())
                         : relaxed_puts_.add_ordered(cursor_);
    }
    offset_ += size;
  }
  return true;
}

// If the write could overtake an earlier one, an empty chunk of it draws the acknowledgement that
// shows the earlier ones to be in place.
bool Issuer::keeps_order(Entry& write, Outlet& outlet) {
  if (!keys_.is_relaxed() || !relaxed_puts_.conflicts(write.at, write.size, log_.received())) {
    return true;
  }
  const auto flags = static_cast<std::uint8_t>(write.flags & ~kWithNotice);
  if (outlet.send(WriteFrame{cursor_, flags, write.at, write.size, 0, 0})) {
    mark_issued(write);
    barrier_ = cursor_ - 1;
  }
  return false;
}

bool Issuer::goes_direct(const Entry& entry, Rights needed, Outlet& outlet) {
  if (mode_ != Mode::kUndecided) return mode_ == Mode::kDirect;
  offset_ = entry.confirmed;
  if (!outlet.direct() || entry.frames_only || entry.size == 0) return false;
  const auto key = keys_.find(entry.at, entry.size, needed, outlet);
  if (key) key_ = *key;
  return key.has_value();
}

// A short operation is done as frames by the time that the key comes. A long one would be copied.
bool Issuer::waits_for_key(const Entry& entry, const Outlet& outlet) const {
  return mode_ == Mode::kUndecided && entry.size - offset_ > outlet.payload_bytes_max() &&
         keys_.awaits(entry.at.region);
}

void Issuer::mark_issued(Entry& entry) {
  entry.issued = true;
  issued_end_ = std::max(issued_end_, cursor_ + 1);
}

}  // namespace dts::core
