#include "tools/cli/load/source.h"

#include <algorithm>

namespace dts::load {
namespace {

constexpr std::size_t kReceives = 2;
constexpr std::uint64_t kControlId = UINT64_MAX;

// The arena holds Finish, the receives, and then the operations' buffers.
std::size_t receive_bytes(const Workload& workload) {
  return workload.echoes() ? workload.stride() : kControlBytesMax;
}
std::size_t receive_at(const Workload& workload, std::size_t index) {
  return kControlBytesMax + index * receive_bytes(workload);
}

// Plain writes are numbered apart from items, so their patterns need a seed of their own.
std::uint64_t plain_seed(const Workload& workload) { return ~workload.seed; }

}  // namespace

std::size_t Source::arena_bytes(const Workload& workload) {
  const std::size_t buffers = workload.verify ? workload.depth : workload.op == Op::kMixed ? 2 : 1;
  return receive_at(workload, kReceives) + buffers * workload.stride();
}

// Without `verify` all operations share one buffer, except that reads in a mixed load get a second,
// so that a read never overwrites bytes that are being sent.
std::size_t Source::buffer_at(std::uint64_t operation, Step step) const {
  const bool apart = workload_.op == Op::kMixed && step == Step::kRead;
  const std::size_t buffer = workload_.verify ? operation % workload_.depth : apart ? 1 : 0;
  return receive_at(workload_, kReceives) + buffer * workload_.stride();
}

Source::Source(const Workload& workload, const Arena& arena, const RemoteSlice& remote,
               Outbox& outbox, Totals& totals)
    : workload_(workload),
      arena_(arena),
      remote_(remote),
      outbox_(outbox),
      totals_(totals),
      in_flight_(workload.depth),
      plain_(workload.plain_slots()) {
  for (std::size_t index = 0; index < kReceives; ++index) post_receive(index);
}

void Source::post_receive(std::size_t index) {
  const Buffer into = arena_.buffer(receive_at(workload_, index), receive_bytes(workload_));
  outbox_.receives.push_back(Operation::receive(into).with_id(index));
}

void Source::refill(TimePoint now) {
  if (phase_ != Phase::kLoaded) return;
  while (posted_ - completed_ < workload_.depth) {
    std::size_t slot = 0;
    const std::optional<Step> step = choose(slot);
    if (!step) break;
    post(*step, slot, now);
  }
  if (stopping_ && posted_ == completed_) finish();
}

std::optional<Source::Step> Source::choose(std::size_t& slot) {
  if (stopping_) [[unlikely]] {
    slot = std::ranges::find(plain_, true, &PlainSlot::unread) - plain_.begin();
    return slot < plain_.size() ? std::optional(Step::kRead) : std::nullopt;
  }

  constexpr Step kMix[] = {
      Step::kSend,       Step::kSend,       Step::kSend, Step::kNoticeWrite, Step::kNoticeWrite,
      Step::kPlainWrite, Step::kPlainWrite, Step::kRead, Step::kAdd,         Step::kSwap};
  Step step = Step::kSend;
  switch (workload_.op) {
    case Op::kSend:
      break;
    case Op::kWrite:
      step = workload_.verify ? Step::kNoticeWrite : Step::kPlainWrite;
      break;
    case Op::kRead:
      step = Step::kRead;
      slot = posted_ % plain_.size();
      break;
    case Op::kAtomic:
      step = workload_.verify && posted_ % 2 != 0 ? Step::kSwap : Step::kAdd;
      break;
    case Op::kMixed: {
      const std::uint64_t choice = scramble(workload_.seed + 1, posted_);
      step = kMix[choice % std::size(kMix)];
      // A read targets the latest write's slot, because that is the write it might wrongly
      // overtake.
      slot = step == Step::kRead ? last_written_ : (choice >> 8) % plain_.size();
    }
  }
  if (!workload_.verify) return step;

  // Every plain write is read back before the next one covers it, and every read has one to check.
  if (step == Step::kPlainWrite && plain_[slot].unread) return Step::kRead;
  if (step == Step::kRead && !plain_[slot].pattern) return Step::kPlainWrite;
  if (step == Step::kNoticeWrite && items_ >= released_ + workload_.notice_slots()) return {};
  return step;
}

void Source::post(Step step, std::size_t slot, TimePoint now) {
  InFlight& entry = in_flight_[posted_ % in_flight_.size()];
  entry = {.step = step, .posted_at = now, .size = sizeof(std::uint64_t), .slot = slot};
  outbox_.operations.push_back(describe(entry));
  ++posted_;
}

Operation Source::describe(InFlight& entry) {
  const std::size_t at = buffer_at(posted_, entry.step);
  const auto patterned = [&](std::uint64_t seed, std::uint64_t number) {
    entry.size = workload_.size_of(number);
    if (workload_.verify) fill_pattern(arena_.bytes(at, entry.size), seed, number);
    return arena_.buffer(at, entry.size);
  };
  switch (entry.step) {
    case Step::kSend:
      return Operation::send(patterned(workload_.seed, items_++));
    case Step::kNoticeWrite: {
      const std::uint64_t item = items_++;
      return Operation::write(patterned(workload_.seed, item),
                              remote_.cut(workload_.notice_at(item)))
          .with_notice(static_cast<std::uint32_t>(item % kFinishNotice));
    }
    case Step::kPlainWrite: {
      PlainSlot& slot = plain_[last_written_ = entry.slot];
      slot.pattern = plain_writes_++;
      slot.unread = workload_.verify;
      Operation write = Operation::write(patterned(plain_seed(workload_), *slot.pattern),
                                         remote_.cut(workload_.plain_at(entry.slot)));
      // Without the fence, an earlier read may see this write.
      return workload_.verify && slot.reads_pending != 0 ? write.with_fence() : write;
    }
    case Step::kRead: {
      PlainSlot& slot = plain_[entry.slot];
      slot.unread = false;
      ++slot.reads_pending;
      entry.value = slot.pattern.value_or(0);
      entry.size = workload_.size_of(entry.value);
      // The buffer may hold the right bytes already, from the write or an earlier read.
      if (workload_.verify) fill_marker(arena_.bytes(at, entry.size));
      return Operation::read(arena_.buffer(at, entry.size),
                             remote_.cut(workload_.plain_at(entry.slot)));
    }
    case Step::kSwap:
      entry.value = swaps_++;
      return Operation::compare_swap(remote_.cut(Workload::kSwapWordAt), entry.value,
                                     entry.value + 1);
    case Step::kAdd:
      break;
  }
  return Operation::fetch_add(remote_.cut(Workload::kAddWordAt), 1);
}

void Source::finish() {
  phase_ = workload_.needs_server() ? Phase::kFinishing : Phase::kFinished;
  if (finished()) return;
  const std::size_t size = encode(Finish{items_}, arena_.bytes(0, kControlBytesMax));
  outbox_.operations.push_back(
      Operation::write(ConstBuffer(), remote_).with_notice(kFinishNotice).with_id(kControlId));
  outbox_.operations.push_back(Operation::send(arena_.buffer(0, size)).with_id(kControlId));
}

Result<> Source::on_event(const Event& event, TimePoint now) {
  if (event.status != Errc::kOk) return error_of(event);
  if (event.kind == Event::Kind::kNotice) return Error{Errc::kProtocol, "the server sent a notice"};
  if (event.kind == Event::Kind::kDone) {
    if (event.id != kControlId) on_done(event, now);
    return {};
  }
  post_receive(event.id);
  return on_message(arena_.bytes(receive_at(workload_, event.id), event.size), now);
}

void Source::on_done(const Event& event, TimePoint now) {
  const InFlight& entry = in_flight_[completed_ % in_flight_.size()];
  if (entry.step == Step::kRead) --plain_[entry.slot].reads_pending;
  if (workload_.verify) {
    if (entry.step == Step::kRead &&
        !has_pattern(arena_.bytes(buffer_at(completed_, entry.step), entry.size),
                     plain_seed(workload_), entry.value)) {
      ++totals_.faults.corrupt;
    }
    if (entry.step == Step::kAdd) add_word_.observe(event.value, event.value + 1);
    if (entry.step == Step::kSwap) {
      swap_word_.observe(event.value, event.value + (event.value == entry.value ? 1 : 0));
    }
  }
  complete(now);
}

void Source::complete(TimePoint now) {
  if (workload_.echoes() && ++round_trip_halves_ < 2) return;
  round_trip_halves_ = 0;
  const InFlight& entry = in_flight_[completed_++ % in_flight_.size()];
  ++totals_.ops;
  totals_.bytes += entry.size;
  totals_.latency.add(now - entry.posted_at);
}

Result<> Source::on_message(ByteView bytes, TimePoint now) {
  const std::optional<Tally> tally =
      phase_ == Phase::kFinishing ? decode_tally(bytes) : std::nullopt;
  if (tally) {
    phase_ = Phase::kFinished;
    if (!workload_.verify) return {};
    totals_.faults += tally->faults;
    replies_.finish(workload_.echoes() ? items_ : tally->releases);
    add_word_.observe(tally->add_word, tally->add_word);
    swap_word_.observe(tally->swap_word, tally->swap_word);
  } else if (workload_.echoes()) {
    if (workload_.verify) replies_.on_message(bytes, workload_);
    // A surplus echo ends no round trip.
    if (echoes_ < posted_) {
      ++echoes_;
      complete(now);
    }
  } else if (const std::optional<Release> release = decode_release(bytes)) {
    if (replies_.on_number(release->number)) released_ = std::max(released_, release->items);
  } else {
    return Error{Errc::kProtocol, "the server sent an unexpected message"};
  }
  return {};
}

}  // namespace dts::load
