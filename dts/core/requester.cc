#include "dts/core/requester.h"

#include <algorithm>

#include "base/out_of_memory.h"

namespace dts::core {

using Kind = ReplayEntry::Kind;

void Requester::set_limits(const Limits& own, const Limits& peer) {
  credits_.set_window(peer.message_buffer);
  if (peer.takes_closing) {
    closing_window_ =
        std::min(peer.message_buffer, Limits::kMessageBufferMax) + closing_credit(own);
  }
}

void Requester::issue(SendQuantum& quantum) try {
  if (paused_ || ((closing_ || queue_.closing()) && !announce_closing(quantum))) [[unlikely]]
    return;
  if (cursor_ < queue_.first()) [[unlikely]] {  // It failed and left the log while it waited here.
    cursor_ = queue_.first();
    mode_ = Mode::kUndecided;
  }
  for (; !has_issued_all() && !quantum.exhausted(); ++cursor_, mode_ = Mode::kUndecided) {
    ReplayEntry& entry = queue_.at(cursor_);
    if (!needs_issue(entry)) [[unlikely]]
      continue;
    if (must_wait_for_reads(entry) || !issue_entry(entry, quantum)) return;
  }
} catch (const std::bad_alloc&) {
  // Some of it may have left.
  if (ReplayEntry* entry = queue_.find(cursor_)) mark_issued(*entry);
  throw;
}

// Returns whether the log may go on.
bool Requester::announce_closing(SendQuantum& quantum) {
  if (closing_sent_ || closing_window_ == 0) return true;
  closing_sent_ = quantum.send(ClosingFrame{});
  if (closing_sent_) credits_.widen_window(closing_window_);
  return closing_sent_;
}

void Requester::rewind() {
  closing_sent_ = false;
  relaxed_puts_ = {};
  cursor_ = queue_.first();
  mode_ = Mode::kUndecided;
  barrier_ = 0;
  paused_ = false;
  keys_.clear();
  credits_.refund_after(queue_.received());
}

ProtocolError Requester::on_ack(const AckFrame& ack) {
  if (const ProtocolError violation = queue_.on_ack(ack, issued_end_)) return violation;
  credits_.on_consumed(ack.consumed);
  return nullptr;
}

std::uint64_t Requester::framed_bytes_out() const {
  std::uint64_t bytes = 0;
  for (Seq seq = std::max(queue_.first(), queue_.received() + 1); seq <= cursor_; ++seq) {
    const ReplayEntry* entry = queue_.find(seq);
    if (entry == nullptr || (seq == cursor_ && mode_ == Mode::kUndecided)) break;
    if (entry->direct_out == 0 && (entry->kind == Kind::kMessage || entry->kind == Kind::kWrite)) {
      bytes +=
          std::max(seq == cursor_ ? offset_ : entry->size, entry->confirmed) - entry->confirmed;
    }
  }
  return bytes;
}

bool Requester::waits_for_large_receive(Seq last_pull) const {
  const Seq oldest = queue_.completed() + 1;
  const ReplayEntry* entry = queue_.find(oldest);
  return entry != nullptr && entry->kind == Kind::kLargeMessage && oldest <= queue_.received() &&
         oldest > last_pull;
}

bool Requester::waits_for_receiver(Seq last_pull) const {
  if (waits_for_large_receive(last_pull)) return true;
  const ReplayEntry* next = queue_.find(cursor_);
  return next != nullptr && credits_.all_received(queue_.received()) &&
         (next->needs_ack() || next->kind == Kind::kLargeMessage) &&
         !credits_.allows(next->kind == Kind::kMessage ? next->size : 0);
}

bool Requester::needs_issue(const ReplayEntry& entry) const {
  if (entry.failed()) return false;
  // `received` says nothing of a read's data, which travels the other way.
  if (entry.kind == Kind::kRead) return !entry.done;
  return cursor_ > queue_.received();
}

// A read can still fail after the target has moved on, so an operation linked to one waits for it.
bool Requester::must_wait_for_reads(const ReplayEntry& entry) {
  if (entry.fence) return queue_.reads_open_before(cursor_);
  if ((entry.flags & kLinked) == 0) [[likely]]
    return false;
  const ReplayEntry* before = queue_.find(cursor_ - 1);
  return before != nullptr && before->kind == Kind::kRead && !before->done;
}

// A put that has landed can still be refused in its replay, if its region is revoked meanwhile. A
// frame behind it would rule that replay out, but another put does not.
bool Requester::linked_to_open_write() {
  for (Seq seq = cursor_; seq > queue_.first() && (queue_.at(seq).flags & kLinked) != 0;) {
    const ReplayEntry& before = queue_.at(--seq);
    if (before.kind == Kind::kWrite) return !before.done;
  }
  return false;
}

// Each returns whether the whole operation has now left.
bool Requester::issue_entry(ReplayEntry& entry, SendQuantum& quantum) {
  switch (entry.kind) {
    case Kind::kMessage:
      return issue_message(entry, quantum);
    case Kind::kWrite:
      return issue_write(entry, quantum);
    case Kind::kRead:
      return issue_read(entry, quantum);
    case Kind::kLargeMessage:
      if (!credits_.allows(0) || !quantum.send(AnnounceFrame{cursor_, entry.flags, entry.size})) {
        return false;
      }
      credits_.charge(cursor_, 0);
      break;
    case Kind::kAtomic:
      if (!quantum.send(AtomicFrame{cursor_, entry.flags, entry.at, entry.value, entry.expected})) {
        return false;
      }
      barrier_ = cursor_;
      break;
    case Kind::kFlush:
      if (!quantum.send(FlushFrame{cursor_, entry.flags})) return false;
      break;
  }
  mark_issued(entry);
  return true;
}

bool Requester::issue_message(ReplayEntry& entry, SendQuantum& quantum) {
  if (mode_ == Mode::kUndecided) {
    if (!credits_.allows(entry.size)) return false;
    offset_ = 0;
  }
  do {
    const ByteView body = queue_.body(entry, offset_, quantum.payload_bytes_max());
    if (!quantum.send(MessageFrame{cursor_, entry.flags, entry.size, offset_}, body)) return false;
    if (mode_ == Mode::kUndecided) {
      mode_ = Mode::kFrames;
      credits_.charge(cursor_, entry.size);
      mark_issued(entry);
    }
    offset_ += static_cast<std::uint32_t>(body.size());
  } while (offset_ < entry.size);
  return true;
}

bool Requester::issue_write(ReplayEntry& entry, SendQuantum& quantum) {
  // The application may have its buffer back, and the target may have moved on.
  if (entry.done) [[unlikely]]
    return issue_notice(entry, quantum);
  if (!goes_direct(entry, Rights::kWrite, quantum)) {
    return !waits_for_key(entry, quantum) && issue_write_frames(entry, quantum);
  }
  return issue_direct(entry, quantum) && issue_notice(entry, quantum);
}

bool Requester::issue_write_frames(ReplayEntry& entry, SendQuantum& quantum) {
  while (true) {
    const ByteView chunk = entry.local.bytes_at(offset_, quantum.payload_bytes_max());
    const bool last = offset_ + chunk.size() == entry.size;
    const auto flags = static_cast<std::uint8_t>(last ? entry.flags : entry.flags & ~kWithNotice);
    const bool with_notice = (flags & kWithNotice) != 0;
    if (with_notice && !credits_.allows(0)) return false;
    if (!quantum.send(WriteFrame{cursor_, flags, entry.at, entry.size, offset_, entry.notice},
                      chunk)) {
      return false;
    }
    if (with_notice) credits_.charge(cursor_, 0);
    mode_ = Mode::kFrames;
    barrier_ = cursor_;
    mark_issued(entry);
    offset_ += static_cast<std::uint32_t>(chunk.size());
    if (last) return true;
    if (quantum.exhausted()) return false;
  }
}

bool Requester::issue_notice(ReplayEntry& entry, SendQuantum& quantum) {
  if ((entry.flags & kWithNotice) == 0) return true;
  if (!credits_.allows(0) || !quantum.send(NoticeFrame{cursor_, entry.notice})) return false;
  credits_.charge(cursor_, 0);
  return true;
}

bool Requester::issue_read(ReplayEntry& entry, SendQuantum& quantum) {
  if (goes_direct(entry, Rights::kRead, quantum)) return issue_direct(entry, quantum);
  if (waits_for_key(entry, quantum)) return false;
  if (!quantum.send(ReadFrame{cursor_, entry.flags, entry.at, entry.size, offset_})) return false;
  mark_issued(entry);
  return true;
}

bool Requester::issue_direct(ReplayEntry& entry, SendQuantum& quantum) {
  // The peer's NIC would overtake what its software has yet to apply.
  if (!may_go_direct()) return false;
  const bool begins_write = mode_ == Mode::kUndecided && entry.kind == Kind::kWrite;
  if (begins_write && (linked_to_open_write() || !keeps_order(entry, quantum))) return false;
  while (offset_ < entry.size) {
    const std::uint32_t size = inflight_.start(cursor_, entry, offset_, key_, quantum);
    if (size == 0) return false;
    mark_issued(entry);
    if (std::exchange(mode_, Mode::kDirect) == Mode::kUndecided && begins_write) {
      keys_.is_relaxed() ? relaxed_puts_.add(cursor_, entry.at, entry.size, queue_.received())
                         : relaxed_puts_.add_ordered(cursor_);
    }
    offset_ += size;
  }
  return true;
}

// If the write could overtake an earlier one, an empty chunk of it draws the acknowledgement that
// shows the earlier ones to be in place.
bool Requester::keeps_order(ReplayEntry& write, SendQuantum& quantum) {
  if (!keys_.is_relaxed() || !relaxed_puts_.conflicts(write.at, write.size, queue_.received())) {
    return true;
  }
  const auto flags = static_cast<std::uint8_t>(write.flags & ~kWithNotice);
  if (quantum.send(WriteFrame{cursor_, flags, write.at, write.size, 0, 0})) {
    mark_issued(write);
    barrier_ = cursor_ - 1;
  }
  return false;
}

bool Requester::goes_direct(const ReplayEntry& entry, Rights needed, SendQuantum& quantum) {
  if (mode_ != Mode::kUndecided) return mode_ == Mode::kDirect;
  offset_ = entry.confirmed;
  if (!quantum.direct() || entry.frames_only || entry.size == 0) return false;
  const auto key = keys_.find(entry.at, entry.size, needed, quantum);
  if (key) key_ = *key;
  return key.has_value();
}

// A short operation is done as frames by the time that the key comes. A long one would be copied.
bool Requester::waits_for_key(const ReplayEntry& entry, const SendQuantum& quantum) const {
  return mode_ == Mode::kUndecided && entry.size - offset_ > quantum.payload_bytes_max() &&
         keys_.awaits(entry.at.region);
}

void Requester::mark_issued(ReplayEntry& entry) {
  entry.issued = true;
  issued_end_ = std::max(issued_end_, cursor_ + 1);
}

}  // namespace dts::core
