// Two real datagram channels on a wire that neither loses nor reorders, with a clock that the load
// itself drives, so that callgrind counts the same instructions every time. Prints the bytes moved.
//
//   in_order_load put|get|send BYTES
#include <valgrind/callgrind.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstring>
#include <stdexcept>
#include <string>
#include <vector>

#include "tools/bench/require.h"
#include "transports/datagram/engine/datagram_link.h"

namespace dts::transport::datagram {
namespace {

using namespace std::chrono_literals;
using bench::require;

constexpr std::size_t kPacketBytes = 1472;  // UDP over IPv4, at an MTU of 1500.
constexpr std::size_t kDepth = 16;
constexpr std::size_t kOperationBytesMax = 1 << 20;
constexpr std::size_t kOperationsMax = 8192;
constexpr std::size_t kLoadBytesMax = 32 << 20;
constexpr Duration kWireTime = 25us;

class End final : public DatagramLink, LinkHandler {
 public:
  End(SharedLinkState& shared, LinkId id, const TimePoint& now, std::size_t size)
      : DatagramLink(shared, {.id = id, .lanes = 16, .packet_bytes_max = kPacketBytes}),
        bytes(kDepth * size),
        now_(now),
        size_(size) {
    set_handler(*this);
  }

  // Takes all that `peer` has sent, as one batch.
  void receive_from(End& peer) {
    for (const ByteView whole : peer.sent_) {
      ByteView packet = whole;
      Envelope envelope;
      require(envelope.read(packet), "a packet is cut");
      on_packet(envelope.type, packet, now_);
    }
    if (!peer.sent_.empty()) after_packets(now_);
    peer.sent_.clear();
    peer.wire_end_ = 0;
    if (now_ >= wake_at_) {
      wake_at_ = kNever;
      on_timer(now_);
    }
  }

  std::vector<std::byte> bytes;  // A slot for each operation in flight.
  std::size_t done = 0;

 private:
  TimePoint read_clock() override { return now_; }
  void wake_by(TimePoint time) override { wake_at_ = std::min(wake_at_, time); }
  // This is the kernel's work, which is not counted.
  void transmit(Lane /*lane*/, std::span<const Packet> packets) override {
    CALLGRIND_TOGGLE_COLLECT;
    for (const Packet& packet : packets) {
      require(wire_end_ + packet.size() <= wire_.size(), "the wire is full");
      std::byte* const start = wire_.data() + wire_end_;
      std::copy(packet.body.begin(), packet.body.end(),
                std::copy(packet.head.begin(), packet.head.end(), start));
      sent_.emplace_back(start, packet.size());
      wire_end_ += packet.size();
    }
    CALLGRIND_TOGGLE_COLLECT;
  }

  void on_header(ByteView /*header*/, std::size_t /*payload_size*/) override {}
  ByteSpan receive_buffer(std::size_t offset) override {
    return ByteSpan(bytes).subspan(done % kDepth * size_ + offset, size_ - offset);
  }
  void on_payload() override { ++done; }
  void on_direct_done(std::size_t count) override { done += count; }
  void on_probe_answered() override {}
  void on_writable() override {}
  void on_failed(const Error& error) override { throw std::runtime_error(error.message); }
  void on_fenced() override {}

  const TimePoint& now_;
  std::size_t size_;
  TimePoint wake_at_ = kNever;
  std::vector<std::byte> wire_ = std::vector<std::byte>(kWindow * 2 * kPacketBytes);
  std::size_t wire_end_ = 0;
  std::vector<ByteView> sent_;
};

class Load {
 public:
  enum class Kind { kPut, kGet, kSend };

  Load(Kind kind, std::size_t size)
      : kind_(kind), size_(size), a_(shared_, 2, now_, size), b_(shared_, 3, now_, size) {
    memory_.data = b_.bytes.data();
    memory_.size = b_.bytes.size();
    memory_.rights = Rights::kAll;
    memory_.software_key = 1;
    key_ = b_.remote_key(memory_).value();
    require(kind != Kind::kSend || size <= a_.caps().payload_bytes_max, "too large for a frame");
  }

  void fill() {
    unsigned index = 0;
    for (std::byte& each : (kind_ == Kind::kGet ? b_ : a_).bytes) each = std::byte(++index % 251);
  }

  void run(std::size_t count) {
    const std::size_t goal = started_ + count;
    const std::size_t& done = kind_ == Kind::kSend ? b_.done : a_.done;
    for (const TimePoint limit = now_ + 60s; done < goal;) {
      require(now_ < limit, "the load is stuck");
      while (started_ < std::min(goal, done + kDepth) && start()) ++started_;
      a_.flush();
      now_ += kWireTime;
      b_.receive_from(a_);
      now_ += kWireTime;
      a_.receive_from(b_);
    }
  }

  void verify() const {
    require(std::memcmp(a_.bytes.data(), b_.bytes.data(), a_.bytes.size()) == 0,
            "the bytes differ");
    require(
        a_.congestion_counters().congestion_events + b_.congestion_counters().congestion_events ==
            0,
        "a packet was sent again");
  }

 private:
  bool start() {
    static constexpr std::array<std::byte, 16> kHeader{};
    const std::size_t offset = started_ % kDepth * size_;
    const Segment local{a_.bytes.data() + offset, size_};
    const RemoteKey remote{key_.address + offset, key_.key};
    if (kind_ == Kind::kSend) return a_.send(kHeader, {local.data, size_});
    return (kind_ == Kind::kPut ? a_.put(local, remote) : a_.get(local, remote)) != 0;
  }

  Kind kind_;
  std::size_t size_;
  TimePoint now_{1000s};
  SharedLinkState shared_;
  Memory memory_;
  End a_;
  End b_;
  RemoteKey key_;
  std::size_t started_ = 0;
};

void measure(const std::string& name, std::size_t size) {
  using enum Load::Kind;
  require(name == "put" || name == "get" || name == "send", "the operation is put, get or send");
  require(size > 0 && size <= kOperationBytesMax, "the size is 1 to 1048576");
  const std::size_t count = std::min(kOperationsMax, kLoadBytesMax / size);
  Load load(name == "put" ? kPut : name == "get" ? kGet : kSend, size);
  load.run(count / 2);  // Finds the packet size, and opens the window.
  load.fill();
  CALLGRIND_ZERO_STATS;
  load.run(count);
  CALLGRIND_DUMP_STATS;
  load.verify();
  std::printf("%zu\n", count * size);
}

}  // namespace
}  // namespace dts::transport::datagram

int main(int count, char** words) try {
  if (count != 3) throw std::invalid_argument("usage: in_order_load put|get|send BYTES");
  dts::transport::datagram::measure(words[1], std::stoul(words[2]));
} catch (const std::exception& failure) {
  std::fprintf(stderr, "%s\n", failure.what());
  return 1;
}
