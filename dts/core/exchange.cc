#include "dts/core/exchange.h"

namespace dts::core {
namespace {

constexpr Breach kShort = "a frame header that is too short";

// Decodes a header and hands it to the member that takes that kind of frame.
template <typename Part, typename Frame, typename... Extra>
Breach deliver(ByteView header, Part& part, Breach (Part::*handler)(const Frame&, Extra...),
               Extra... extra) {
  Frame frame{};
  return decode(header, frame) ? (part.*handler)(frame, extra...) : kShort;
}

// The kernel moves a stream in packets of just under 64 KiB. A long chunk of a round size would
// need one more for its last few bytes.
std::size_t framed_chunk_bytes(std::size_t chunk_bytes, const transport::PathTraits& traits) {
  const bool is_long = std::min(chunk_bytes, traits.payload_bytes_max) >= (128 << 10);
  return is_long ? chunk_bytes - chunk_bytes / 64 : chunk_bytes;
}

}  // namespace

Exchange::Exchange(const Settings& settings, Regions& regions, Events events, const TimePoint& now)
    : settings_(settings),
      events_(events),
      now_(now),
      log_(settings_, events),
      transfers_(settings_, log_),
      issuer_(log_, transfers_),
      feeder_(log_, transfers_),
      inbox_(settings_.limits, events),
      responder_(regions, inbox_, events.connection()) {}

void Exchange::set_peer(const Limits& peer) {
  issuer_.set_limits(settings_.limits, peer);
  peer_closing_credit_ = closing_credit(peer);
  responder_.set_peer(peer);
  acks_.set_limits(settings_.limits, peer);
}

bool Exchange::post(const Operation& operation) {
  if (operation.kind == Operation::Kind::kReceive ? inbox_.post(operation) : log_.append(operation))
      [[likely]] {
    return true;
  }
  freed_when_full_ = freed();
  return false;
}

Breach Exchange::on_header(ByteView header, std::size_t payload_size) {
  switch (const FrameType type = type_of(header)) {
    case FrameType::kMessage:
    case FrameType::kWrite:
    case FrameType::kReadData:
    case FrameType::kPayload:
      // Set only here, since a result on a new path can arrive amid a payload on the old one.
      chunk_type_ = type;
      chunk_size_ = payload_size;
      discard_if_released();
      if (const Breach breach = begin_chunk(header)) return breach;
      return payload_size == 0 ? on_payload() : nullptr;
    default:
      return payload_size == 0 ? on_plain_frame(header) : "a payload on a frame that takes none";
  }
}

Breach Exchange::on_plain_frame(ByteView header) {
  switch (type_of(header)) {
    case FrameType::kAck:
      return deliver(header, issuer_, &Issuer::on_ack);
    case FrameType::kNotice:
      return deliver(header, responder_, &Responder::on_notice);
    case FrameType::kAnnounce:
      return deliver(header, responder_, &Responder::on_announce);
    case FrameType::kRead:
      return deliver(header, responder_, &Responder::on_read);
    case FrameType::kAtomic:
      return deliver(header, responder_, &Responder::on_atomic);
    case FrameType::kFlush:
      acks_.hurry();
      return deliver(header, responder_, &Responder::on_flush);
    case FrameType::kResult:
      return deliver(header, log_, &Log::on_result);
    case FrameType::kPull:
      return buffers_released_ ? nullptr : deliver(header, feeder_, &Feeder::on_pull);
    case FrameType::kKeyAsk:
      return deliver(header, responder_, &Responder::on_key_ask);
    case FrameType::kKey:
      return deliver(header, issuer_, &Issuer::on_key);
    case FrameType::kClosing:
      inbox_.set_credit(settings_.limits.inbox_bytes + peer_closing_credit_);
      return nullptr;
    default:
      return "a frame of an unknown type";
  }
}

void Exchange::release_buffers() {
  buffers_released_ = true;
  issuer_.stop_before(log_.first_with_buffer());
  feeder_.clear();
  discard_if_released();
  inbox_.drop_receives();
}

void Exchange::discard_if_released() {
  if (buffers_released_ &&
      (chunk_type_ == FrameType::kReadData || chunk_type_ == FrameType::kPayload)) {
    chunk_type_ = FrameType::kFill;
  }
}

Breach Exchange::begin_chunk(ByteView header) {
  switch (chunk_type_) {
    case FrameType::kMessage:
      return deliver(header, responder_, &Responder::begin_message, chunk_size_);
    case FrameType::kWrite:
      return deliver(header, responder_, &Responder::begin_write, chunk_size_);
    case FrameType::kReadData:
      return deliver(header, *this, &Exchange::begin_read_data);
    case FrameType::kFill:
      return nullptr;
    default: {
      PayloadFrame frame{};
      if (!decode(header, frame)) return kShort;
      if (chunk_size_ == 0) chunk_size_ = frame.placed;
      return inbox_.begin_payload(frame, chunk_size_);
    }
  }
}

Breach Exchange::begin_read_data(const ReadDataFrame& frame) {
  const Entry* entry = log_.find(frame.seq);
  if (entry == nullptr || entry->kind != Entry::Kind::kRead || !entry->issued || entry->done ||
      entry->direct_out != 0 || frame.offset != entry->confirmed ||
      !fits(frame.offset, chunk_size_, entry->size)) {
    return "read data that nobody asked for";
  }
  read_ = frame.seq;
  return nullptr;
}

ByteSpan Exchange::landing(std::size_t offset) {
  switch (chunk_type_) {
    case FrameType::kMessage:
      return responder_.message_landing(offset);
    case FrameType::kWrite:
      return responder_.write_landing(offset);
    case FrameType::kReadData: {
      const Entry* entry = log_.find(read_);
      if (entry == nullptr || entry->done) return {};
      return entry->local.bytes_at(entry->confirmed + offset);
    }
    case FrameType::kFill:
      return {};
    default:
      return inbox_.payload_landing(offset);
  }
}

Breach Exchange::on_payload() {
  switch (chunk_type_) {
    case FrameType::kMessage:
      responder_.finish_message(chunk_size_);
      return nullptr;
    case FrameType::kWrite:
      acks_.hurry();
      return responder_.finish_write(chunk_size_);
    case FrameType::kReadData:
      if (Entry* entry = log_.find(read_); entry != nullptr && !entry->done) {
        log_.confirm(*entry, entry->confirmed + static_cast<std::uint32_t>(chunk_size_));
      }
      return nullptr;
    case FrameType::kFill:
      return nullptr;
    default:
      acks_.hurry();
      inbox_.finish_payload(chunk_size_);
      return nullptr;
  }
}

void Exchange::advance() {
  log_.advance();
  if (freed_when_full_ != 0 && freed() != freed_when_full_) [[unlikely]] {
    freed_when_full_ = 0;
    events_.emit(Event::Kind::kWritable);
  }
}

bool Exchange::pump(transport::Path& path, const transport::PathTraits& traits) {
  Outlet outlet(path, traits, framed_chunk_bytes(settings_.chunk_bytes, traits));
  // Short replies go first, so that nothing in the log can hold them up.
  responder_.send_results(outlet);
  responder_.send_keys(outlet);
  inbox_.send_pulls(outlet);
  bool ack_waits = acks_.urgent() && send_ack(outlet);

  if (feeder_.idle() && !responder_.serving_reads()) [[likely]] {
    issuer_.issue(outlet);
  } else {
    // The three sources of bulk take turns at going first.
    const std::size_t first = turn_;
    for (std::size_t i = first; i < first + 3; ++i) {
      const std::size_t before = outlet.framed_bytes();
      if (i % 3 == 0) issuer_.issue(outlet);
      if (i % 3 == 1) feeder_.feed(outlet);
      if (i % 3 == 2) responder_.send_read_data(outlet);
      if (before == 0 && outlet.framed_bytes() != 0) turn_ = (i + 1) % 3;
    }
  }

  if (!acks_.urgent()) ack_waits = send_ack(outlet);
  if (outlet.used()) path.flush();
  framed_bytes_ += outlet.framed_bytes();
  return outlet.spent() || ack_waits;
}

// Returns whether an acknowledgement is being held back for the next turn.
bool Exchange::send_ack(Outlet& outlet) {
  const AckFrame due = responder_.ack();
  if (!acks_.is_news(due)) {
    acks_.on_nothing_owed();
  } else if (acks_.urgent() || outlet.used()) {
    acks_.hurry();
    if (outlet.send(due)) acks_.on_sent(due, inbox_.bytes_arrived(), now_);
  } else if (acks_.is_due(due, inbox_.bytes_arrived(), now_)) {
    acks_.hurry();
    return true;
  } else {
    acks_.hold();
  }
  return false;
}

void Exchange::carry_ack(transport::Path& path) {
  const AckFrame due = responder_.ack();
  if (send_frame(path, due)) acks_.on_sent(due, inbox_.bytes_arrived(), now_);
}

void Exchange::rewind() {
  responder_.rewind();
  feeder_.clear();
  inbox_.pull_again();
  acks_.forget_sent();
}

bool Exchange::send_results(transport::Path& path, const transport::PathTraits& traits) {
  Outlet outlet(path, traits, settings_.chunk_bytes);
  return responder_.send_results(outlet);
}

Breach Exchange::resume(const AckFrame& peer) {
  if (const Breach breach = issuer_.on_ack(peer)) return breach;
  issuer_.rewind();
  return nullptr;
}

void Exchange::shrink() {
  log_.shrink();
  issuer_.shrink();
  responder_.shrink();
}

void Exchange::on_bye(const ByeFrame& bye) {
  // A wrong count changes nothing, and the session is ending anyway.
  if (bye.last_refused <= log_.last_refused()) issuer_.on_ack({bye.ack.received, bye.ack.consumed});
}

void Exchange::end(bool clean, bool keep_messages) {
  freed_when_full_ = 0;
  transfers_.on_fenced();
  log_.fail_all(peer_closed());
  inbox_.end(clean ? Errc::kClosed : Errc::kNotApplied, keep_messages);
}

}  // namespace dts::core
