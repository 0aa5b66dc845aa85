// A datagram link's sending side, its timers and its end.
#include "transports/datagram/engine/datagram_link.h"

#include <algorithm>
#include <array>
#include <cassert>
#include <string>
#include <utility>

namespace dts::transport::datagram {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kFramePayloadBytesMax = 64 << 10;
constexpr std::size_t kTransferBytesMax = std::size_t{1} << 20;
// An acknowledgement that nothing waits for may ride with a reply that comes within this time.
constexpr Duration kAckDelay = 200us;
constexpr Duration kLingerMax = 200ms;
// An idle link frees its buffers after this long.
constexpr Duration kTrimAfter = 100ms;

}  // namespace

DatagramLink::DatagramLink(SharedLinkState& shared, const Setup& setup)
    : shared_(shared),
      id_(setup.id),
      keys_(shared.address_salt),
      unsent_(transfers_),
      recovery_(setup.lanes, setup.id >> 1, std::min(setup.packet_bytes_max, kPacketBytesBase)),
      mtu_discovery_(setup.packet_bytes_max),
      reorder_buffer_(shared.held_bytes) {}

LinkCaps DatagramLink::caps() const {
  return {.payload_bytes_max = kFramePayloadBytesMax, .direct = true, .dials_quickly = true};
}

void DatagramLink::set_handler(LinkHandler& handler) {
  handler_ = &handler;
  reader_.set_handler(handler);
  if (owed_ != Owed::kNothing) wake_by({});
}

std::string DatagramLink::describe() const {
  return "packets of " + std::to_string(mtu_discovery_.size()) + " bytes, " +
         std::to_string(recovery_.lanes().count_in_use()) + " of " +
         std::to_string(recovery_.lanes().count()) + " lanes in use, " +
         std::to_string(recovery_.repairs()) + " resent";
}

bool DatagramLink::takes_work(bool has_room) {
  if (has_room && stage_ < Stage::kLingering) [[likely]]
    return true;
  refused_ = true;
  flush();  // Only what has been sent can make room.
  return false;
}

bool DatagramLink::send(ByteView header, ByteView payload) {
  assert(!header.empty() && header.size() <= kHeaderBytesMax);
  assert(payload.size() <= kFramePayloadBytesMax);
  if (!takes_work(unsent_.takes_frames())) return false;
  return guard([&] { unsent_.add_frame(header, payload); });
}

Started DatagramLink::transfer(Direction direction, std::span<const Transfer> batch,
                               std::uint32_t key) {
  return start_each(batch, key, [&](const Segment& local, RemoteKey remote) {
    return start_transfer(direction == Direction::kGet, local, remote);
  });
}

std::size_t DatagramLink::start_transfer(bool is_get, Segment local, RemoteKey remote) {
  if (!takes_work(!transfers_.full())) return 0;
  local.size = std::min(local.size, kTransferBytesMax);
  const auto size = static_cast<std::uint32_t>(local.size);
  const bool added = guard([&] {
    const std::uint32_t back = transfers_.add(is_get, local, remote);
    unsent_.add(is_get ? Fragment{Type::kGet, 0, remote.key, size, remote.address}
                       : Fragment{Type::kPut, size, remote.key, back, remote.address, local.data});
  });
  return added ? size : 0;
}

void DatagramLink::probe() {
  if (stage_ >= Stage::kLingering || probe_at_ != kNever) return;
  ++probe_serial_;
  probe_at_ = {};
}

void DatagramLink::flush() {
  if (stage_ == Stage::kEnded) return;
  guard([this] {
    pump(read_clock());
    schedule();
  });
}

void DatagramLink::pump(TimePoint now) {
  if (now >= probe_at_) [[unlikely]] {
    if (probe_at_ != TimePoint()) recovery_.lanes().move_acks();
    probe_at_ = now + recovery_.timeout();
    send_probe(0);
  }
  const auto has_work = [this] {
    return recovery_.has_repair() || (!unsent_.empty() && !recovery_.is_full());
  };
  if (!unsent_.empty() && unsent_.front().size + kHeadBytes > mtu_discovery_.size()) {
    mtu_discovery_.on_need(now, recovery_.timeout(),
                           [this](std::size_t size) { send_probe(size); });
  }
  bool more = has_work();
  for (; more; more = has_work()) {
    const std::size_t allowance = recovery_.allowance(now);
    if (allowance == 0) break;
    send_burst(allowance, now);
  }
  recovery_.on_sent_all(more, now);
}

void DatagramLink::send_burst(std::size_t allowance, TimePoint now) {
  const bool repairs = recovery_.has_repair();
  const Lane lane = recovery_.pick_lane(repairs);
  allowance = std::min(
      {allowance, recovery_.burst_bytes_max(lane),
       kBurstBytesMax - kBurstPacketsMax * mtu_discovery_.reserved() - mtu_discovery_.size()});

  std::array<std::array<std::byte, kHeadBytes>, kBurstPacketsMax> heads;
  std::array<Packet, kBurstPacketsMax> packets;
  std::size_t count = 0;
  std::size_t bytes = 0;
  Seq seq = 0;
  for (; count < kBurstPacketsMax && bytes < allowance; ++count) {
    if (repairs && recovery_.has_repair()) [[unlikely]] {
      seq = recovery_.take_repair();
    } else if (!unsent_.empty() && !recovery_.is_full()) {
      seq = recovery_.add(unsent_.cut(recovery_.end(), mtu_discovery_.size() - kHeadBytes));
    } else {
      break;
    }
    LossRecovery::Entry& entry = recovery_.at(seq);
    recovery_.on_sending(entry, lane, now);
    packets[count] = pack(seq, entry.fragment, heads[count]);
    bytes += entry.bytes();
  }
  recovery_.on_burst(recovery_.at(seq), bytes, now);
  if (!drops_input_) transmit(lane, std::span(packets).first(count));
  // Each packet says what has arrived in order, but not what has beyond a gap.
  if (!reorder_buffer_.has_gap() && duplicates_ == told_duplicates_) {
    ack_due_ = AckDue::kNo;
    ack_at_ = kNever;
  }
}

Packet DatagramLink::pack(Seq seq, Fragment& fragment, ByteSpan head) {
  // A reply is read from its region each time that it is sent, and the region may be revoked.
  if (fragment.type == Type::kReply && keys_.open(fragment.extra) == nullptr) [[unlikely]] {
    fragment.type = Type::kRefusal;
    has_refused_ = true;
  }
  const ByteView body = fragment.type == Type::kBytes     ? unsent_.frame_bytes(fragment)
                        : fragment.type == Type::kRefusal ? ByteView()
                                                          : ByteView(fragment.data, fragment.size);
  ByteWriter writer(head);
  Envelope{fragment.type, other_end(id_), static_cast<std::uint16_t>(kHeadBytes + body.size())}
      .write(writer);
  Label{static_cast<std::uint32_t>(seq), static_cast<std::uint32_t>(reorder_buffer_.next()),
        fragment.key, fragment.extra, fragment.address}
      .write(writer);
  return {head, body};
}

void DatagramLink::send_ack(bool delayed) {
  std::array<std::byte, Ack::kBytes + 8 * PacketBitmap::kWords> fields;
  ByteWriter writer(fields);
  Ack{static_cast<std::uint32_t>(reorder_buffer_.next()), duplicates_,
      static_cast<std::uint8_t>(delayed)}
      .write(writer);
  reorder_buffer_.write_selective_acks(
      writer, (mtu_discovery_.size() - Envelope::kBytes - Ack::kBytes) / 8);
  // The peer has sent something twice, perhaps because an acknowledgement was lost.
  if (std::exchange(told_duplicates_, duplicates_) != duplicates_) recovery_.lanes().move_acks();
  send_unreliable(Type::kAck, writer.written());
  ack_due_ = AckDue::kNo;
  ack_at_ = kNever;
}

// A probe of size 0 asks only for a sign of life. Any other tests the MTU.
void DatagramLink::send_probe(std::size_t size) {
  std::array<std::byte, 4> fields;
  ByteWriter(fields).put(probe_serial_, static_cast<std::uint16_t>(size));
  send_unreliable(Type::kProbe, fields, size == 0 ? 0 : size - Envelope::kBytes - fields.size());
}

void DatagramLink::send_unreliable(Type type, ByteView fields, std::size_t padding) {
  static constexpr std::array<std::byte, kPacketBytesMax> kZeros{};
  std::array<std::byte, Envelope::kBytes + Ack::kBytes + 8 * PacketBitmap::kWords> head;
  ByteWriter writer(head);
  Envelope{type, other_end(id_),
           static_cast<std::uint16_t>(Envelope::kBytes + fields.size() + padding)}
      .write(writer);
  writer.put_bytes(fields);
  const Packet packet{writer.written(), ByteView(kZeros).first(padding)};
  if (!drops_input_) transmit(recovery_.lanes().for_acks(), {&packet, 1});
}

void DatagramLink::on_timer(TimePoint now) {
  guard([&] { run_due_work(now); });
}

void DatagramLink::run_due_work(TimePoint now) {
  if (now >= trim_at_) [[unlikely]]
    trim();
  if (stage_ != Stage::kEnded) {
    if (recovery_.update(now)) [[unlikely]] {
      recovery_.lanes().move_acks();
      send_probe(0);
    }
    if (const std::size_t size = recovery_.blackholed_bytes(); size != 0) [[unlikely]] {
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
      (now >= linger_until_ || (recovery_.empty() && unsent_.empty()))) {
    send_close();
  }
  tell_handler();
  schedule();
}

void DatagramLink::after_packets(TimePoint now) {
  trim_at_ = now + kTrimAfter;
  on_timer(now);
}

void DatagramLink::schedule() {
  if (stage_ == Stage::kEnded) return;
  wake_by(std::min({recovery_.deadline(), ack_at_, probe_at_, linger_until_, trim_at_}));
}

void DatagramLink::trim() {
  trim_at_ = kNever;
  transfers_.trim();
  unsent_.trim();
  recovery_.trim();
  reorder_buffer_.trim();
}

void DatagramLink::tell_handler() {
  if (stage_ < Stage::kLingering) {
    report_done();
    if (refused_ && unsent_.takes_frames() && !transfers_.full()) [[unlikely]] {
      refused_ = false;
      handler_->on_writable();
    }
  } else if (stage_ == Stage::kEnded && handler_ != nullptr) {
    const Owed owed = std::exchange(owed_, Owed::kNothing);
    if (owed == Owed::kFailure) handler_->on_failed(failure_);
    if (owed == Owed::kFence) handler_->on_fenced();
  }
}

void DatagramLink::fail(Error error) {
  if (stage_ == Stage::kEnded) return;
  if (!fenced_) {
    owed_ = Owed::kFailure;
    failure_ = std::move(error);
  }
  send_close();
  wake_by({});
}

void DatagramLink::on_unreachable() {
  if (!drops_input_) fail({Errc::kClosed, "the peer's port has closed"});
}

void DatagramLink::fence(FenceWhen when) {
  if (std::exchange(fenced_, true)) return;
  owed_ = Owed::kFence;
  if (when == FenceWhen::kAfterFlush && stage_ != Stage::kEnded) {
    stage_ = Stage::kLingering;
    linger_until_ = read_clock() + kLingerMax;
    probe_at_ = kNever;
    flush();
  } else {
    send_close();
  }
  wake_by({});
}

void DatagramLink::send_close() {
  if (std::exchange(stage_, Stage::kEnded) != Stage::kEnded) send_unreliable(Type::kClose);
}

}  // namespace dts::transport::datagram
