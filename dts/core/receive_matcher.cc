#include "dts/core/receive_matcher.h"

#include <algorithm>
#include <new>

namespace dts::core {

ReceiveMatcher::ReceiveMatcher(const Limits& limits, EventWriter events)
    : limits_(limits),
      events_(events),
      bodies_(limits.message_buffer),
      credit_(limits.message_buffer),
      receives_(limits.depth) {}

bool ReceiveMatcher::post(const Operation& receive) {
  if (receives_.full()) return false;
  Receive& posted = receives_.push();
  posted.id = receive.id;
  try {
    posted.status = posted.local.assign(receive) ? Errc::kOk : Errc::kInvalidArgument;
    if (items_.empty() && posted.status == Errc::kOk && end_status_ == Errc::kOk) return true;
    events_.queue().room_for(matched_ + 1);
  } catch (const std::bad_alloc&) {
    receives_.truncate(receives_.size() - 1);
    throw;
  }
  if (posted.status != Errc::kOk) wrong_end_ = receives_.tail();
  match();
  return true;
}

ProtocolError ReceiveMatcher::check_credit(const Item& item) const {
  const std::uint64_t needed = std::uint64_t{kItemBytes} + item.body_size();
  return held_bytes_ + needed > credit_ ? "a message beyond the credit" : nullptr;
}

ProtocolError ReceiveMatcher::begin_message(Seq seq, std::uint32_t size) {
  arriving_ = {seq, ItemKind::kMessage, size};
  if (const ProtocolError violation = check_credit(arriving_)) return violation;
  // match() leaves no free receive while an item waits, so this keeps the order.
  arriving_in_place_ = matched_ < receives_.size() && size <= receives_[matched_].local.size();
  if (!arriving_in_place_) reserve_body();
  return nullptr;
}

void ReceiveMatcher::reserve_body() {
  if (arriving_.size > bodies_.room()) [[unlikely]] {  // A closing peer has more credit.
    bodies_.grow(credit_);
    std::uint32_t position = 0;
    for (std::size_t i = 0; i < items_.size(); ++i) {
      Item& item = items_[i];
      if (item.kind == ItemKind::kMessage)
        item.value = std::exchange(position, position + item.size);
    }
  }
  arriving_.value = static_cast<std::uint32_t>(bodies_.reserve());
}

ByteSpan ReceiveMatcher::message_receive_buffer(std::size_t offset) {
  const std::size_t rest = arriving_.size - offset;
  return arriving_in_place_ ? receives_[matched_].local.bytes_at(offset, rest)
                            : bodies_.at(arriving_.value + offset, rest);
}

void ReceiveMatcher::finish_message() {
  bytes_arrived_ += arriving_.size;
  if (arriving_in_place_) {
    receives_[matched_++].item = arriving_;
    arriving_in_place_ = false;
  } else {
    bodies_.push(arriving_.size);
    items_.push(arriving_);
    held_bytes_ += kItemBytes + arriving_.size;
  }
  match();
}

ProtocolError ReceiveMatcher::add_announcement(Seq seq, std::uint32_t size) {
  if (size == 0 || size > kOperationBytesMax) return "a large message of an impossible size";
  return add({seq, ItemKind::kLargeMessage, size});
}

ProtocolError ReceiveMatcher::add_notice(Seq seq, std::uint32_t notice) {
  return add({seq, ItemKind::kNotice, 0, notice});
}

ProtocolError ReceiveMatcher::add(const Item& item) {
  if (const ProtocolError violation = check_credit(item)) return violation;
  items_.push(item);
  held_bytes_ += kItemBytes;
  match();
  return nullptr;
}

void ReceiveMatcher::match() {
  for (; matched_ < receives_.size(); ++matched_) {
    Receive& receive = receives_[matched_];
    receive.item = {};
    receive.filled = 0;
    if (receive.status != Errc::kOk) continue;
    if (items_.empty()) {
      if (end_status_ == Errc::kOk) break;
      receive.status = end_status_;
      continue;
    }
    const Item item = receive.item = items_.front();
    if (item.size > receive.local.size()) {
      receive.status = Errc::kTooSmall;
      continue;
    }
    bodies_.copy_out(item.value, item.body_size(), receive.local);
    bodies_.pop(item.body_size());
    held_bytes_ -= kItemBytes + item.body_size();
    items_.pop();
  }
  complete();
}

void ReceiveMatcher::complete() {
  while (matched_ != 0 && !receives_.front().awaits_payload()) {
    const Receive& receive = receives_.front();
    const Item& item = receive.item;
    if (item.kind == ItemKind::kNotice) {
      events_.emit(Event::Kind::kNotice, Errc::kOk, receive.id, 0, item.value);
    } else {
      events_.emit(Event::Kind::kMessage, receive.status, receive.id, item.size);
    }
    ++completed_;
    receives_.pop();
    --matched_;
    if (pulled_ != 0) --pulled_;
  }
}

void ReceiveMatcher::send_pulls(SendQuantum& quantum) {
  for (; pulled_ < matched_; ++pulled_) {
    const Receive& receive = receives_[pulled_];
    if (!receive.awaits_payload()) continue;
    PullFrame pull{.seq = receive.item.seq, .offset = receive.filled};
    // Only a buffer that peers may write anyway is opened to the sender's NIC.
    const transport::Segment whole = receive.local.at(0);
    if (whole.size >= receive.item.size && whole.memory != nullptr &&
        allows(whole.memory->rights, Rights::kWrite)) {
      if (const auto key = quantum.link().remote_key(*whole.memory)) {
        pull.granted = 1;
        pull.buffer = {key->address + static_cast<std::uint64_t>(whole.data - whole.memory->data),
                       key->key};
      }
    }
    if (!quantum.send(pull)) return;
  }
}

ProtocolError ReceiveMatcher::begin_payload(const PayloadFrame& frame, std::size_t size) {
  if (pulled_ == 0) return "a payload that nobody pulled";
  const Receive& receive = receives_.front();
  if (frame.seq != receive.item.seq || frame.offset != receive.filled ||
      !fits(frame.offset, size, receive.item.size)) {
    return "a payload out of place";
  }
  return nullptr;
}

ByteSpan ReceiveMatcher::payload_receive_buffer(std::size_t offset) {
  const Receive& receive = receives_.front();
  return receive.local.bytes_at(receive.filled + offset);
}

void ReceiveMatcher::finish_payload(std::size_t size) {
  Receive& receive = receives_.front();
  receive.filled += static_cast<std::uint32_t>(size);
  bytes_arrived_ += size;
  complete();
}

void ReceiveMatcher::drop_receives() {
  consumed_max_ = consumed(UINT64_MAX);
  receives_.truncate(0);
  matched_ = pulled_ = 0;
  if (std::exchange(arriving_in_place_, false)) reserve_body();
}

Seq ReceiveMatcher::consumed(Seq received) const {
  received = std::min(received, consumed_max_);
  if (matched_ != 0) return std::min(received, receives_.front().item.seq - 1);
  return items_.empty() ? received : std::min(received, items_.front().seq - 1);
}

void ReceiveMatcher::shrink() {
  receives_.shrink();
  items_.shrink();
  if (items_.empty()) bodies_.shrink();
}

bool ReceiveMatcher::lacks_payload() const {
  for (std::size_t i = 0; i < items_.size(); ++i) {
    if (items_[i].kind == ItemKind::kLargeMessage) return true;
  }
  return filling();
}

void ReceiveMatcher::end(Errc status, bool keep) {
  end_status_ = status;
  // A large message whose payload will never come takes all later ones with it: no gaps.
  std::size_t whole = 0;
  if (keep && matched_ == 0) {
    while (whole < items_.size() && items_[whole].kind != ItemKind::kLargeMessage) ++whole;
  }
  items_.truncate(whole);
  for (std::size_t i = 0; i < matched_; ++i) {
    receives_[i].status = status == Errc::kClosed ? status : Errc::kOutcomeUnknown;
    receives_[i].item = {};
  }
  match();
}

}  // namespace dts::core
