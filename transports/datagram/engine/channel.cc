// A channel's sending side, its timers and its end.
#include "transports/datagram/engine/channel.h"

#include <algorithm>
#include <array>
#include <cassert>
#include <string>
#include <utility>

#include "base/out_of_memory.h"

namespace dts::transport::datagram {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kFramePayloadBytesMax = 64 << 10;
constexpr std::size_t kTransferBytesMax = std::size_t{1} << 20;
// An acknowledgement that nothing waits for may ride with a reply that comes within this time.
constexpr Duration kAckDelay = 200us;
constexpr Duration kLingerMax = 200ms;
// An idle channel gives its buffers back after this long.
constexpr Duration kTrimAfter = 100ms;

}  // namespace

Channel::Channel(Commons& commons, const Setup& setup)
    : commons_(commons),
      id_(setup.id),
      grants_(commons.address_salt),
      backlog_(transfers_),
      flight_(setup.lanes, setup.id >> 1, std::min(setup.packet_bytes_max, kPacketBytesBase)),
      sizer_(setup.packet_bytes_max),
      arrivals_(commons.held_bytes) {}

PathTraits Channel::traits() const {
  return {.payload_bytes_max = kFramePayloadBytesMax, .direct = true, .dials_quickly = true};
}

void Channel::set_sink(PathSink& sink) {
  sink_ = &sink;
  reader_.set_sink(sink);
  if (owed_ != Owed::kNothing) wake_by({});
}

std::string Channel::describe() const {
  return "packets of " + std::to_string(sizer_.size()) + " bytes, " +
         std::to_string(flight_.lanes().count_in_use()) + " of " +
         std::to_string(flight_.lanes().count()) + " lanes in use, " +
         std::to_string(flight_.repairs()) + " resent";
}

bool Channel::takes_work(bool has_room) {
  if (has_room && stage_ < Stage::kLingering) [[likely]]
    return true;
  refused_ = true;
  flush();  // Only what has been sent can make room.
  return false;
}

bool Channel::send(ByteView header, ByteView payload) try {
  assert(!header.empty() && header.size() <= kHeaderBytesMax);
  assert(payload.size() <= kFramePayloadBytesMax);
  if (!takes_work(backlog_.takes_frames())) return false;
  backlog_.add_frame(header, payload);
  return true;
} catch (const std::bad_alloc&) {
  fail(out_of_memory());
  return false;
}

std::size_t Channel::put(const Segment& local, RemoteKey remote) {
  return transfer(false, local, remote);
}

std::size_t Channel::get(const Segment& local, RemoteKey remote) {
  return transfer(true, local, remote);
}

std::size_t Channel::transfer(bool is_get, Segment local, RemoteKey remote) try {
  if (!takes_work(!transfers_.full())) return 0;
  local.size = std::min(local.size, kTransferBytesMax);
  const auto size = static_cast<std::uint32_t>(local.size);
  const std::uint32_t back = transfers_.add(is_get, local, remote);
  backlog_.add(is_get ? Piece{Type::kGet, 0, remote.key, size, remote.address}
                      : Piece{Type::kPut, size, remote.key, back, remote.address, local.data});
  return size;
} catch (const std::bad_alloc&) {
  fail(out_of_memory());
  return 0;
}

void Channel::probe() {
  if (stage_ >= Stage::kLingering || probe_at_ != kNever) return;
  ++probe_serial_;
  probe_at_ = {};
}

void Channel::flush() try {
  if (stage_ == Stage::kEnded) return;
  const TimePoint now = read_clock();
  pump(now);
  schedule();
} catch (const std::bad_alloc&) {
  fail(out_of_memory());
}

void Channel::pump(TimePoint now) {
  if (now >= probe_at_) [[unlikely]] {
    if (probe_at_ != TimePoint()) flight_.lanes().move_acks();
    probe_at_ = now + flight_.timeout();
    send_probe(0);
  }
  const auto has_work = [this] {
    return flight_.has_repair() || (!backlog_.empty() && !flight_.is_full());
  };
  if (!backlog_.empty() && backlog_.front().size + kHeadBytes > sizer_.size()) {
    sizer_.on_need(now, flight_.timeout(), [this](std::size_t size) { send_probe(size); });
  }
  bool more = has_work();
  for (; more; more = has_work()) {
    const std::size_t allowance = flight_.allowance(now);
    if (allowance == 0) break;
    send_burst(allowance, now);
  }
  flight_.on_sent_all(more, now);
}

void Channel::send_burst(std::size_t allowance, TimePoint now) {
  const bool repairs = flight_.has_repair();
  const Lane lane = flight_.pick_lane(repairs);
  allowance = std::min({allowance, flight_.burst_bytes_max(lane), kBurstBytesMax - sizer_.size()});

  std::array<std::array<std::byte, kHeadBytes>, kBurstPacketsMax> heads;
  std::array<Packet, kBurstPacketsMax> packets;
  std::size_t count = 0;
  std::size_t bytes = 0;
  Seq seq = 0;
  for (; count < kBurstPacketsMax && bytes < allowance; ++count) {
    if (repairs && flight_.has_repair()) [[unlikely]] {
      seq = flight_.take_repair();
    } else if (!backlog_.empty() && !flight_.is_full()) {
      seq = flight_.add(backlog_.cut(flight_.end(), sizer_.size() - kHeadBytes));
    } else {
      break;
    }
    Flight::Entry& entry = flight_.at(seq);
    flight_.on_sending(entry, lane, now);
    packets[count] = pack(seq, entry.piece, heads[count]);
    bytes += entry.bytes();
  }
  flight_.on_burst(flight_.at(seq), bytes, now);
  if (!deaf_) transmit(lane, std::span(packets).first(count));
  // Each packet says what has arrived in order, but not what has beyond a gap.
  if (!arrivals_.has_gap() && duplicates_ == told_duplicates_) {
    ack_due_ = AckDue::kNo;
    ack_at_ = kNever;
  }
}

Packet Channel::pack(Seq seq, Piece& piece, ByteSpan head) {
  // A reply is read from its region each time that it is sent, and the region may be revoked.
  if (piece.type == Type::kReply && grants_.open(piece.extra) == nullptr) [[unlikely]] {
    piece.type = Type::kRefusal;
    has_refused_ = true;
  }
  const ByteView body = piece.type == Type::kBytes     ? backlog_.frame_bytes(piece)
                        : piece.type == Type::kRefusal ? ByteView()
                                                       : ByteView(piece.data, piece.size);
  ByteWriter writer(head);
  Envelope{piece.type, other_end(id_), static_cast<std::uint16_t>(kHeadBytes + body.size())}.write(
      writer);
  Label{static_cast<std::uint32_t>(seq), static_cast<std::uint32_t>(arrivals_.next()), piece.key,
        piece.extra, piece.address}
      .write(writer);
  return {head, body};
}

void Channel::send_ack(bool delayed) {
  std::array<std::byte, Ack::kBytes + 8 * Marks::kWords> fields;
  ByteWriter writer(fields);
  Ack{static_cast<std::uint32_t>(arrivals_.next()), duplicates_, static_cast<std::uint8_t>(delayed)}
      .write(writer);
  arrivals_.write_marks(writer, (sizer_.size() - Envelope::kBytes - Ack::kBytes) / 8);
  // The peer has sent something twice, perhaps because an acknowledgement was lost.
  if (std::exchange(told_duplicates_, duplicates_) != duplicates_) flight_.lanes().move_acks();
  send_signal(Type::kAck, writer.written());
  ack_due_ = AckDue::kNo;
  ack_at_ = kNever;
}

// One of size 0 asks only for a sign of life.
void Channel::send_probe(std::size_t size) {
  std::array<std::byte, 4> fields;
  ByteWriter(fields).put(probe_serial_, static_cast<std::uint16_t>(size));
  send_signal(Type::kProbe, fields, size == 0 ? 0 : size - Envelope::kBytes - fields.size());
}

void Channel::send_signal(Type type, ByteView fields, std::size_t padding) {
  static constexpr std::array<std::byte, kPacketBytesMax> kZeros{};
  std::array<std::byte, Envelope::kBytes + Ack::kBytes + 8 * Marks::kWords> head;
  ByteWriter writer(head);
  Envelope{type, other_end(id_),
           static_cast<std::uint16_t>(Envelope::kBytes + fields.size() + padding)}
      .write(writer);
  writer.put_bytes(fields);
  const Packet packet{writer.written(), ByteView(kZeros).first(padding)};
  if (!deaf_) transmit(flight_.lanes().for_acks(), {&packet, 1});
}

void Channel::on_timer(TimePoint now) try {
  if (now >= trim_at_) [[unlikely]]
    trim();
  if (stage_ != Stage::kEnded) {
    if (flight_.review(now)) [[unlikely]] {
      flight_.lanes().move_acks();
      send_probe(0);
    }
    if (const std::size_t size = flight_.hopeless_bytes(); size != 0) [[unlikely]] {
      fail({Errc::kPathFailed, "a packet of " + std::to_string(size) +
                                   " bytes is lost every time; the route's MTU may have shrunk"});
    }
  }
  if (stage_ != Stage::kEnded) {
    pump(now);
    if (ack_due_ == AckDue::kNow || now >= ack_at_) send_ack(ack_due_ != AckDue::kNow);
    if (ack_due_ == AckDue::kSoon) ack_at_ = std::min(ack_at_, now + kAckDelay);
  }
  if (stage_ == Stage::kLingering &&
      (now >= linger_until_ || (flight_.empty() && backlog_.empty()))) {
    hang_up();
  }
  tell_sink();
  schedule();
} catch (const std::bad_alloc&) {
  fail(out_of_memory());
}

void Channel::after_packets(TimePoint now) {
  trim_at_ = now + kTrimAfter;
  on_timer(now);
}

void Channel::schedule() {
  if (stage_ == Stage::kEnded) return;
  wake_by(std::min({flight_.deadline(), ack_at_, probe_at_, linger_until_, trim_at_}));
}

void Channel::trim() {
  trim_at_ = kNever;
  transfers_.trim();
  backlog_.trim();
  flight_.trim();
  arrivals_.trim();
}

void Channel::tell_sink() {
  if (stage_ < Stage::kLingering) {
    report_done();
    if (refused_ && backlog_.takes_frames() && !transfers_.full()) [[unlikely]] {
      refused_ = false;
      sink_->on_writable();
    }
  } else if (stage_ == Stage::kEnded && sink_ != nullptr) {
    const Owed owed = std::exchange(owed_, Owed::kNothing);
    if (owed == Owed::kFailure) sink_->on_failed(failure_);
    if (owed == Owed::kFence) sink_->on_fenced();
  }
}

void Channel::fail(Error error) {
  if (stage_ == Stage::kEnded) return;
  if (!fenced_) {
    owed_ = Owed::kFailure;
    failure_ = std::move(error);
  }
  hang_up();
  wake_by({});
}

void Channel::on_unreachable() {
  if (!deaf_) fail({Errc::kClosed, "the peer's port has closed"});
}

void Channel::fence(FenceWhen when) {
  if (std::exchange(fenced_, true)) return;
  owed_ = Owed::kFence;
  if (when == FenceWhen::kAfterFlush && stage_ != Stage::kEnded) {
    stage_ = Stage::kLingering;
    linger_until_ = read_clock() + kLingerMax;
    probe_at_ = kNever;
    flush();
  } else {
    hang_up();
  }
  wake_by({});
}

void Channel::hang_up() {
  if (std::exchange(stage_, Stage::kEnded) != Stage::kEnded) send_signal(Type::kClose);
}

}  // namespace dts::transport::datagram
