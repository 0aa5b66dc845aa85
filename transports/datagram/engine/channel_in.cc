// A channel's receiving side. Every field of a packet is untrusted.
#include <cstring>
#include <string>
#include <utility>

#include "base/out_of_memory.h"
#include "transports/datagram/engine/channel.h"

namespace dts::transport::datagram {

void Channel::on_packet(Type type, ByteView rest, TimePoint now) try {
  if (deaf_ || sink_ == nullptr || stage_ == Stage::kEnded) [[unlikely]] {
    commons_.drops.stale += stage_ == Stage::kEnded ? 1 : 0;
  } else if (is_reliable(type)) [[likely]] {
    on_reliable(type, rest, now);
  } else if (type == Type::kAck) {
    on_ack(rest, now);
  } else if (type == Type::kProbe) {
    on_probe(rest);
  } else if (type == Type::kProbed) {
    on_probed(rest);
  } else if (type == Type::kClose) {
    if (stage_ < Stage::kLingering) report_done();
    fail(has_refused_ ? Error{Errc::kAccessDenied, "a direct access of the peer's was refused"}
                      : Error{Errc::kClosed, "the peer closed it"});
  } else {
    ++commons_.drops.stray;
  }
} catch (const std::bad_alloc&) {
  fail(out_of_memory());
}

void Channel::on_reliable(Type type, ByteView rest, TimePoint now) {
  ByteReader reader(rest);
  Label label;
  label.read(reader);
  if (!reader.ok()) [[unlikely]] {
    ++commons_.drops.truncated;
    return;
  }
  if (label.ack != static_cast<std::uint32_t>(flight_.first()) &&
      !on_acknowledged(widen(label.ack, flight_.first()), now, true)) {
    return;
  }
  if (stage_ == Stage::kRefusing) [[unlikely]]
    return;
  if (label.seq != static_cast<std::uint32_t>(arrivals_.next())) [[unlikely]] {
    return on_out_of_order(widen(label.seq, arrivals_.next()), type, label, reader.rest());
  }
  // A put's completion waits for its acknowledgement.
  ack_due_ = type == Type::kPut || ack_due_ != AckDue::kNo ? AckDue::kNow : AckDue::kSoon;
  if (!take(type, label, reader.rest())) return;
  arrivals_.advance();
  if (arrivals_.has_gap()) [[unlikely]] {
    ack_due_ = AckDue::kNow;
    arrivals_.catch_up([this](const auto& held) { return take(held.type, held.label, held.body); });
  }
}

void Channel::on_out_of_order(Seq seq, Type type, const Label& label, ByteView body) {
  if (seq >= arrivals_.next() + kWindow || seq + kWindow < arrivals_.next()) {
    ++commons_.drops.stale;
    return;
  }
  ack_due_ = AckDue::kNow;
  if (arrivals_.has(seq)) {
    ++commons_.drops.duplicate;
    ++duplicates_;
    return;
  }
  const bool placed =
      stage_ == Stage::kUp &&
      (type == Type::kPut
           ? seq - arrivals_.next() <= label.extra && place_put(label, body)
           : type == Type::kReply && may_overtake(label) && place_reply(seq, label, body));
  if (placed) {
    arrivals_.mark(seq);
  } else if (!arrivals_.hold(seq, type, label, body)) {
    ++commons_.drops.overflow;
  }
}

// For the packet that is next in order. False stops everything behind it.
bool Channel::take(Type type, const Label& label, ByteView body) {
  // A fenced path's sink hears no more. The peer must not take a put for placed, though.
  if (stage_ != Stage::kUp) [[unlikely]]
    return type == Type::kBytes || type == Type::kReply;
  switch (type) {
    case Type::kBytes:
      return reader_.feed(body) || breach("a frame with impossible sizes");
    case Type::kPut:
      return place_put(label, body) || refuse();
    case Type::kGet:
      return serve_get(label);
    case Type::kReply:
      return place_reply(arrivals_.next(), label, body) || breach("a reply to no get");
    default:
      // It is in order, so whatever came before the refused transfer is done.
      report_done();
      if (transfers_.empty()) return breach("a refusal of nothing");
      fail({Errc::kRemoteAccess, "the peer refused a direct access"});
      return false;
  }
}

bool Channel::place_put(const Label& label, ByteView body) {
  std::byte* const place = grants_.find(label.key, label.address, body.size(), Rights::kWrite);
  if (place == nullptr) return false;
  std::memcpy(place, body.data(), body.size());
  return true;
}

bool Channel::may_overtake(const Label& reply) {
  const Transfers::Transfer* get = transfers_.find_get(widen(reply.key, flight_.end()));
  return get != nullptr && !get->overlaps;
}

bool Channel::place_reply(Seq seq, const Label& label, ByteView body) {
  Transfers::Transfer* get = transfers_.find_get(widen(label.key, flight_.end()));
  if (get == nullptr || !fits(label.address, body.size(), get->size)) return false;
  std::memcpy(get->local + label.address, body.data(), body.size());
  if (label.address + body.size() == get->size) get->reply_end = seq + 1;
  return true;
}

bool Channel::serve_get(const Label& label) {
  if (backlog_.replies() >= Transfers::kCountMax) return breach("more gets than it may have out");
  const std::byte* data = grants_.find(label.key, label.address, label.extra, Rights::kRead);
  if (data == nullptr) return refuse();
  backlog_.add({Type::kReply, label.extra, label.seq, label.key, 0, data});
  return true;
}

bool Channel::refuse() {
  backlog_.add({.type = Type::kRefusal, .key = static_cast<std::uint32_t>(arrivals_.next())});
  stage_ = Stage::kRefusing;
  has_refused_ = true;
  return false;
}

bool Channel::breach(const char* what) {
  fail({Errc::kProtocol, std::string("the peer sent ") + what});
  return false;
}

bool Channel::on_acknowledged(Seq next, TimePoint now, bool timely) {
  if (next > flight_.end()) [[unlikely]] {
    ++commons_.drops.stale;
    return false;
  }
  flight_.on_ack(next, now, timely, [this](const Piece& piece) {
    if (piece.type == Type::kBytes) backlog_.release(piece);
  });
  return true;
}

void Channel::on_ack(ByteView rest, TimePoint now) {
  ByteReader reader(rest);
  Ack ack;
  ack.read(reader);
  if (!reader.ok() || reader.rest().size() > 8 * Marks::kWords) [[unlikely]] {
    ++commons_.drops.stray;
    return;
  }
  const Seq next = widen(ack.next, flight_.first());
  if (!on_acknowledged(next, now, ack.delayed == 0)) return;
  if (!flight_.on_marks(next, reader, now, ack.delayed == 0)) ++commons_.drops.stray;
  flight_.on_duplicates(ack.duplicates);
}

void Channel::on_probe(ByteView rest) {
  ByteReader reader(rest);
  std::uint16_t serial = 0;
  std::uint16_t size = 0;
  reader.get(serial, size);
  if (reader.ok()) {
    // One that is asked again may have had its answer lost.
    if (size == 0 && std::exchange(heard_serial_, serial) == serial) flight_.lanes().move_acks();
    send_signal(Type::kProbed, rest.first(sizeof serial + sizeof size));
  } else {
    ++commons_.drops.truncated;
  }
}

void Channel::on_probed(ByteView rest) {
  ByteReader reader(rest);
  std::uint16_t serial = 0;
  std::uint16_t size = 0;
  reader.get(serial, size);
  if (!reader.ok()) {
    ++commons_.drops.truncated;
  } else if (size != 0) {
    sizer_.on_arrived(size);
    flight_.cubic().set_packet_bytes(sizer_.size());
  } else {
    flight_.on_sign_of_life();
    if (serial != probe_serial_ || probe_at_ == kNever) return;
    probe_at_ = kNever;
    sink_->on_probe_answered();
  }
}

void Channel::report_done() {
  if (transfers_.empty()) return;
  const std::size_t count = transfers_.take_done(flight_.first(), arrivals_.next());
  if (count != 0) sink_->on_direct_done(count);
}

}  // namespace dts::transport::datagram
