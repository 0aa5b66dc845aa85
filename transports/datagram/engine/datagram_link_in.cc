// A datagram link's receiving side. Every field of a packet is untrusted.
#include <cstring>
#include <string>
#include <utility>

#include "transports/datagram/engine/datagram_link.h"

namespace dts::transport::datagram {

void DatagramLink::on_packet(Type type, ByteView rest, TimePoint now) {
  guard([&] { dispatch(type, rest, now); });
}

inline void DatagramLink::dispatch(Type type, ByteView rest, TimePoint now) {
  if (drops_input_ || handler_ == nullptr || stage_ == Stage::kEnded) [[unlikely]] {
    shared_.drops.stale += stage_ == Stage::kEnded ? 1 : 0;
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
    ++shared_.drops.stray;
  }
}

void DatagramLink::on_reliable(Type type, ByteView rest, TimePoint now) {
  ByteReader reader(rest);
  Label label;
  label.read(reader);
  if (!reader.ok()) [[unlikely]] {
    ++shared_.drops.truncated;
    return;
  }
  if (label.ack != static_cast<std::uint32_t>(recovery_.first()) &&
      !on_acknowledged(widen(label.ack, recovery_.first()), now, true)) {
    return;
  }
  if (stage_ == Stage::kRefusing) [[unlikely]]
    return;
  if (label.seq != static_cast<std::uint32_t>(reorder_buffer_.next())) [[unlikely]] {
    return on_out_of_order(widen(label.seq, reorder_buffer_.next()), type, label, reader.rest());
  }
  // A put's completion waits for its acknowledgement.
  ack_due_ = type == Type::kPut || ack_due_ != AckDue::kNo ? AckDue::kNow : AckDue::kSoon;
  if (!take(type, label, reader.rest())) return;
  reorder_buffer_.advance();
  if (reorder_buffer_.has_gap()) [[unlikely]] {
    ack_due_ = AckDue::kNow;
    reorder_buffer_.catch_up(
        [this](const auto& held) { return take(held.type, held.label, held.body); });
  }
}

void DatagramLink::on_out_of_order(Seq seq, Type type, const Label& label, ByteView body) {
  if (seq >= reorder_buffer_.next() + kWindow || seq + kWindow < reorder_buffer_.next()) {
    ++shared_.drops.stale;
    return;
  }
  ack_due_ = AckDue::kNow;
  if (reorder_buffer_.has(seq)) {
    ++shared_.drops.duplicate;
    ++duplicates_;
    return;
  }
  const bool placed =
      stage_ == Stage::kUp &&
      (type == Type::kPut
           ? seq - reorder_buffer_.next() <= label.extra && place_put(label, body)
           : type == Type::kReply && may_overtake(label) && place_reply(seq, label, body));
  if (placed) {
    reorder_buffer_.mark(seq);
  } else if (!reorder_buffer_.hold(seq, type, label, body)) {
    ++shared_.drops.overflow;
  }
}

// Applies the packet that is next in order. If it returns false, no later packet is applied.
bool DatagramLink::take(Type type, const Label& label, ByteView body) {
  // A fenced link delivers nothing more. It still acknowledges frames and replies, but not a put,
  // which the peer would take to be placed.
  if (stage_ != Stage::kUp) [[unlikely]]
    return type == Type::kBytes || type == Type::kReply;
  switch (type) {
    case Type::kBytes:
      return reader_.feed(body) || protocol_error("a frame with impossible sizes");
    case Type::kPut:
      return place_put(label, body) || refuse();
    case Type::kGet:
      return serve_get(label);
    case Type::kReply:
      return place_reply(reorder_buffer_.next(), label, body) ||
             protocol_error("a reply to no get");
    default:
      // It is in order, so whatever came before the refused transfer is done.
      report_done();
      if (transfers_.empty()) return protocol_error("a refusal of nothing");
      fail({Errc::kRemoteAccess, "the peer refused a direct access"});
      return false;
  }
}

bool DatagramLink::place_put(const Label& label, ByteView body) {
  std::byte* const place = keys_.find(label.key, label.address, body.size(), Rights::kWrite);
  if (place == nullptr) return false;
  std::memcpy(place, body.data(), body.size());
  return true;
}

bool DatagramLink::may_overtake(const Label& reply) {
  const Transfers::Transfer* get = transfers_.find_get(widen(reply.key, recovery_.end()));
  return get != nullptr && !get->overlaps;
}

bool DatagramLink::place_reply(Seq seq, const Label& label, ByteView body) {
  Transfers::Transfer* get = transfers_.find_get(widen(label.key, recovery_.end()));
  if (get == nullptr || !fits(label.address, body.size(), get->size)) return false;
  std::memcpy(get->local + label.address, body.data(), body.size());
  if (label.address + body.size() == get->size) get->reply_end = seq + 1;
  return true;
}

bool DatagramLink::serve_get(const Label& label) {
  if (unsent_.replies() >= Transfers::kCountMax)
    return protocol_error("more gets than it may have out");
  const std::byte* data = keys_.find(label.key, label.address, label.extra, Rights::kRead);
  if (data == nullptr) return refuse();
  unsent_.add({Type::kReply, label.extra, label.seq, label.key, 0, data});
  return true;
}

bool DatagramLink::refuse() {
  unsent_.add({.type = Type::kRefusal, .key = static_cast<std::uint32_t>(reorder_buffer_.next())});
  stage_ = Stage::kRefusing;
  has_refused_ = true;
  return false;
}

bool DatagramLink::protocol_error(const char* what) {
  fail({Errc::kProtocol, std::string("the peer sent ") + what});
  return false;
}

bool DatagramLink::on_acknowledged(Seq next, TimePoint now, bool timely) {
  if (next > recovery_.end()) [[unlikely]] {
    ++shared_.drops.stale;
    return false;
  }
  recovery_.on_ack(next, now, timely, [this](const Fragment& fragment) {
    if (fragment.type == Type::kBytes) unsent_.release(fragment);
  });
  return true;
}

void DatagramLink::on_ack(ByteView rest, TimePoint now) {
  ByteReader reader(rest);
  Ack ack;
  ack.read(reader);
  if (!reader.ok() || reader.rest().size() > 8 * PacketBitmap::kWords) [[unlikely]] {
    ++shared_.drops.stray;
    return;
  }
  const Seq next = widen(ack.next, recovery_.first());
  if (!on_acknowledged(next, now, ack.delayed == 0)) return;
  if (!recovery_.on_selective_acks(next, reader, now, ack.delayed == 0)) ++shared_.drops.stray;
  recovery_.on_duplicates(ack.duplicates);
}

void DatagramLink::on_probe(ByteView rest) {
  ByteReader reader(rest);
  std::uint16_t serial = 0;
  std::uint16_t size = 0;
  reader.get(serial, size);
  if (reader.ok()) {
    // A repeated probe suggests that the answer was lost, so answers move to another lane.
    if (size == 0 && std::exchange(heard_serial_, serial) == serial) recovery_.lanes().move_acks();
    send_unreliable(Type::kProbed, rest.first(sizeof serial + sizeof size));
  } else {
    ++shared_.drops.truncated;
  }
}

void DatagramLink::on_probed(ByteView rest) {
  ByteReader reader(rest);
  std::uint16_t serial = 0;
  std::uint16_t size = 0;
  reader.get(serial, size);
  if (!reader.ok()) {
    ++shared_.drops.truncated;
  } else if (size != 0) {
    mtu_discovery_.on_arrived(size);
    recovery_.cubic().set_packet_bytes(mtu_discovery_.size());
  } else {
    recovery_.on_sign_of_life();
    if (serial != probe_serial_ || probe_at_ == kNever) return;
    probe_at_ = kNever;
    handler_->on_probe_answered();
  }
}

void DatagramLink::report_done() {
  if (transfers_.empty()) return;
  const std::size_t count = transfers_.take_done(recovery_.first(), reorder_buffer_.next());
  if (count != 0) handler_->on_direct_done(count);
}

}  // namespace dts::transport::datagram
