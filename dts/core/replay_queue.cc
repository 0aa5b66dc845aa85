#include "dts/core/replay_queue.h"

#include <algorithm>
#include <new>

namespace dts::core {
namespace {

using Kind = ReplayEntry::Kind;

Errc aim(ReplayEntry& entry, const RemoteSlice& slice, Rights needed) {
  entry.at = {slice.region, slice.token, slice.offset};
  if (!allows(slice.rights, needed)) return Errc::kAccessDenied;
  return entry.size <= slice.size ? Errc::kOk : Errc::kOutOfBounds;
}

bool is_refusal(Errc status) {
  return status == Errc::kInvalidArgument || status == Errc::kOutOfBounds ||
         status == Errc::kAccessDenied || status == Errc::kRevoked;
}

}  // namespace

ReplayQueue::ReplayQueue(const Settings& settings, EventWriter events)
    : settings_(settings),
      events_(events),
      entries_(settings.limits.depth, 1),
      bodies_(settings.limits.message_buffer) {}

bool ReplayQueue::append(const Operation& operation) {
  if (entries_.full()) [[unlikely]]
    return false;
  const Seq seq = end();
  ReplayEntry& entry = entries_.push();
  static_cast<EntryState&>(entry) = {};
  entry.fence = operation.fence;
  entry.id = operation.id;
  Errc status = Errc::kOk;
  try {
    status = describe(entry, operation);
    if (entry.kind == Kind::kMessage) entry.value = bodies_.reserve();
  } catch (const std::bad_alloc&) {
    entries_.truncate(entries_.size() - 1);
    throw;
  }
  if (operation.linked && operation.kind != Operation::Kind::kClose) {
    entry.flags |= kLinked;
    if (newest_failed_) status = Errc::kCancelled;
  }

  if (status != Errc::kOk) [[unlikely]] {
    static_cast<EntryHead&>(entry) = {.status = status, .done = true};
  } else if (entry.kind == Kind::kMessage) {
    if (entry.size > bodies_.room()) {
      entries_.truncate(entries_.size() - 1);
      return false;
    }
    bodies_.copy_in(entry.value, entry.local);
    bodies_.push(entry.size);
    entry.done = true;
  } else if (entry.kind == Kind::kLargeMessage) {
    last_large_ = seq;
  } else if ((entry.flags & kThenClose) != 0) {
    close_ = seq;
  }
  newest_failed_ = entry.failed();
  return true;
}

Errc ReplayQueue::describe(ReplayEntry& entry, const Operation& operation) const {
  using Op = Operation::Kind;
  if (!entry.local.assign(operation)) return Errc::kInvalidArgument;
  if (operation.has_notice && operation.kind != Op::kWrite) return Errc::kInvalidArgument;
  entry.size = static_cast<std::uint32_t>(entry.local.size());
  switch (operation.kind) {
    case Op::kSend:
      entry.kind = entry.size <= settings_.eager_bytes_max ? Kind::kMessage : Kind::kLargeMessage;
      return Errc::kOk;
    case Op::kWrite:
      entry.kind = Kind::kWrite;
      entry.flags = operation.has_notice ? kWithNotice : 0;
      entry.notice = operation.notice;
      return aim(entry, operation.remote, Rights::kWrite);
    case Op::kRead:
      entry.kind = Kind::kRead;
      return aim(entry, operation.remote, Rights::kRead);
    case Op::kFetchAdd:
    case Op::kCompareSwap:
      entry.kind = Kind::kAtomic;
      entry.flags = operation.kind == Op::kCompareSwap ? kSwap : 0;
      entry.size = sizeof(std::uint64_t);
      entry.value = operation.operand;
      entry.expected = operation.expected;
      return aim(entry, operation.remote, Rights::kAtomic);
    case Op::kFlush:
    case Op::kClose:
      entry.kind = Kind::kFlush;
      entry.flags = operation.kind == Op::kClose ? kThenClose : 0;
      entry.size = 0;
      return Errc::kOk;
    case Op::kReceive:
      break;
  }
  return Errc::kInvalidArgument;
}

ByteView ReplayQueue::body(const ReplayEntry& entry, std::size_t offset, std::size_t limit) const {
  return bodies_.at(entry.value + offset, std::min(limit, entry.size - offset));
}

bool ReplayQueue::reads_open_before(Seq seq) {
  Seq& next = reads_done_before_ = std::max(reads_done_before_, complete_next_);
  while (next < seq && (at(next).kind != Kind::kRead || at(next).done)) ++next;
  return next < seq;
}

std::size_t ReplayQueue::count_unconfirmed() const {
  std::size_t count = 0;
  for (Seq seq = std::max(first(), received_ + 1); seq < complete_next_; ++seq) {
    const ReplayEntry& entry = entries_.at(seq);
    count += entry.needs_ack() && !entry.failed() ? 1 : 0;
  }
  return count;
}

Seq ReplayQueue::first_with_buffer() const {
  Seq seq = complete_next_;
  for (; seq < end(); ++seq) {
    const Kind kind = entries_.at(seq).kind;
    if (kind == Kind::kLargeMessage || kind == Kind::kWrite || kind == Kind::kRead) break;
  }
  return seq;
}

bool ReplayQueue::distrust_puts(Seq received) {
  received = std::max(received, received_);
  for (Seq seq = complete_next_; seq < end(); ++seq) {
    ReplayEntry& entry = at(seq);
    if (seq <= received || entry.kind != Kind::kWrite || entry.failed()) continue;
    entry.confirmed = 0;
    entry.done = false;
  }
  return last_completed_write_ <= std::max(received, proven_);
}

// Drops the entries that have had their event, and waited only for the peer to say this.
void ReplayQueue::retire_received(Seq received) {
  const Seq until = std::min(received + 1, complete_next_);
  std::size_t body_bytes = 0;
  while (first() < until) {
    const std::span<const ReplayEntry> run = entries_.run_from(first());
    const std::size_t count = std::min<std::size_t>(run.size(), until - first());
#pragma GCC unroll 4
    for (const ReplayEntry& entry : run.first(count)) {
      if (entry.kind == Kind::kMessage) body_bytes += entry.size;
    }
    entries_.pop_until(first() + count);
  }
  bodies_.pop(body_bytes);
  confirmed_bytes_ += body_bytes;
}

ProtocolError ReplayQueue::on_ack(const AckFrame& ack, Seq issued_end) {
  if (ack.received >= issued_end || ack.consumed > ack.received) {
    return "an acknowledgement of something that was never sent";
  }
  retire_received(ack.received);
  for (Seq seq = std::max(received_ + 1, first()); seq <= ack.received; ++seq) {
    ReplayEntry& entry = at(seq);
    if (entry.failed()) continue;
    if (entry.kind == Kind::kWrite || entry.kind == Kind::kMessage || entry.kind == Kind::kFlush) {
      confirm(entry, entry.size);
    }
  }
  for (Seq seq = std::max(consumed_ + 1, first()); seq <= last_large_ && seq <= ack.consumed;
       ++seq) {
    if (ReplayEntry& entry = at(seq); entry.kind == Kind::kLargeMessage) confirm(entry, entry.size);
  }
  received_ = std::max(received_, ack.received);
  consumed_ = std::max(consumed_, ack.consumed);
  if (ReplayEntry* next = ack.partial != 0 ? find(ack.received + 1) : nullptr) {
    if (next->kind != Kind::kWrite || ack.partial >= next->size) return "a wrong partial count";
    confirm(*next, ack.partial);
  }
  return nullptr;
}

ProtocolError ReplayQueue::on_result(const ResultFrame& result) {
  ReplayEntry* entry = find(result.seq);
  if (result.seq >= end() || (entry != nullptr && !entry->issued)) {
    return "a result for something that was never sent";
  }
  // A read's refusal may overtake earlier ones, so it does not show that they are all known.
  if (result.status != Errc::kOk && (entry == nullptr || entry->kind != Kind::kRead)) {
    last_refused_ = std::max(last_refused_, result.seq);
  }
  if (entry == nullptr || entry->done) return nullptr;  // Results are repeated after a switch.
  if (result.status == Errc::kOk) {
    if (entry->kind != Kind::kAtomic) return "a value for an operation that has none";
    entry->value = result.value;
    confirm(*entry, entry->size);
    return nullptr;
  }
  const bool one_sided =
      entry->kind == Kind::kWrite || entry->kind == Kind::kRead || entry->kind == Kind::kAtomic;
  if (!one_sided || !is_refusal(result.status)) return "a refusal that cannot be";
  fail(result.seq, result.status);
  return nullptr;
}

void ReplayQueue::confirm(ReplayEntry& entry, std::uint32_t bytes) {
  if (bytes > entry.confirmed) {
    confirmed_bytes_ += bytes - entry.confirmed;
    entry.confirmed = bytes;
  }
  if (bytes == entry.size) entry.done = true;
}

// The target skips the linked operations by the same rule, so it does not report them.
void ReplayQueue::fail(Seq seq, Errc status) {
  do {
    at(seq).status = status;
    at(seq).done = true;
    status = Errc::kCancelled;
  } while (++seq < end() && (at(seq).flags & kLinked) != 0);
  if (seq == end()) newest_failed_ = true;
}

void ReplayQueue::advance() {
  for (; complete_next_ < end(); ++complete_next_) {
    const ReplayEntry& entry = at(complete_next_);
    if (!entry.done || entry.direct_out != 0) break;
    complete(entry);
    if (entry.kind == Kind::kWrite && !entry.failed()) last_completed_write_ = complete_next_;
  }
  Seq seq = first();
  std::size_t body_bytes = 0;
  for (; seq < complete_next_; ++seq) {
    const ReplayEntry& entry = at(seq);
    if (seq > received_ && entry.needs_ack() && !entry.failed()) break;
    if (entry.kind == Kind::kMessage) body_bytes += entry.size;
  }
  bodies_.pop(body_bytes);
  entries_.pop_until(seq);
}

void ReplayQueue::complete(const ReplayEntry& entry) {
  const bool ok = !entry.failed();
  events_.emit(Event::Kind::kDone, entry.status, entry.id, ok ? entry.size : 0,
               ok && entry.kind == Kind::kAtomic ? entry.value : 0);
}

void ReplayQueue::shrink() {
  if (!empty()) return;
  entries_.shrink();
  bodies_.shrink();
}

void ReplayQueue::fail_all(bool peer_closed) {
  bool all_held = true;
  for (Seq seq = first(); seq < end(); ++seq) {
    ReplayEntry& entry = at(seq);
    // A flush may be acknowledged while a large message before it still lacks its payload. When
    // both ends close at once, the slower close has still done its job.
    const bool held = entry.kind == Kind::kFlush
                          ? all_held && (entry.done || peer_closed)
                          : entry.done && (!entry.needs_ack() || seq <= received_);
    if (!entry.failed() && !held) {
      entry.status = entry.issued ? Errc::kOutcomeUnknown : Errc::kNotApplied;
      all_held = false;
    }
    entry.done = true;
    entry.direct_out = 0;
  }
  advance();
}

}  // namespace dts::core
