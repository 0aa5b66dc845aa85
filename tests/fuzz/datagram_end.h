// A real datagram link whose packets stay in memory.
#pragma once

#include <array>

#include "tests/fuzz/target.h"
#include "transports/datagram/engine/datagram_link.h"

namespace dts::fuzz {

namespace datagram = transport::datagram;

// Four equal parts, of which the first and the third are regions.
struct DatagramMemory {
  static constexpr std::size_t kPartBytes = 2048;
  static constexpr transport::RemoteKey kWritable{0x10000, 1};
  static constexpr transport::RemoteKey kReadOnly{kWritable.address + 2 * kPartBytes, 2};

  DatagramMemory() {
    shared.address_salt = kWritable.address - reinterpret_cast<std::uintptr_t>(part(0).data());
    for (std::uint32_t i = 0; i < regions.size(); ++i) {
      regions[i].data = part(2 * i).data();
      regions[i].size = kPartBytes;
      regions[i].rights = i == 0 ? Rights::kAll : Rights::kRead;
      regions[i].software_key = 1 + i;
    }
  }
  DatagramMemory(const DatagramMemory&) = delete;
  DatagramMemory& operator=(const DatagramMemory&) = delete;
  ~DatagramMemory() {
    require(shared.held_bytes == 0, "a link gives back what it held");
    require(holds_only(all.bytes().subspan(kPartBytes), std::byte{'r'}),
            "only the writable region changes");
  }

  ByteSpan part(std::size_t index) { return all.bytes().subspan(index * kPartBytes, kPartBytes); }
  bool may_be_read(ByteView bytes) const {
    return std::ranges::any_of(regions, [&](const transport::Memory& region) {
      return region.software_key != 0 &&
             fits(bytes.data() - region.data, bytes.size(), region.size);
    });
  }

  Guarded all{4 * kPartBytes, std::byte{'r'}};
  std::array<transport::Memory, 2> regions;
  datagram::SharedLinkState shared;
};

class DatagramEnd final : public datagram::DatagramLink, transport::LinkHandler {
 public:
  DatagramEnd(DatagramMemory& memory, const Setup& setup)
      : DatagramLink(memory.shared, setup),
        memory_(memory),
        packet_bytes_max_(setup.packet_bytes_max) {
    set_handler(*this);
    for (const transport::Memory& region : memory.regions) remote_key(region);
  }

  void hear(ByteView packet) {
    datagram::Envelope envelope;
    if (envelope.read(packet) && envelope.id == id()) on_packet(envelope.type, packet, now);
  }
  void wait(Duration time) {
    now += time;
    if (wake_at_ > now) return;
    wake_at_ = kNever;
    on_timer(now);
  }

  TimePoint now{std::chrono::hours(1)};
  std::vector<Bytes> said;
  std::vector<Bytes> frames;  // Each header that arrived, with its payload.
  std::size_t transfers_done = 0;
  std::size_t probes_answered = 0;
  std::optional<Error> failure;
  bool fenced = false;

 private:
  TimePoint read_clock() override { return now; }
  void wake_by(TimePoint time) override { wake_at_ = std::min(wake_at_, time); }
  void transmit(datagram::Lane /*lane*/, std::span<const datagram::Packet> packets) override {
    for (const datagram::Packet& packet : packets) {
      Bytes& bytes = said.emplace_back(to_bytes(packet.head));
      bytes.insert(bytes.end(), packet.body.begin(), packet.body.end());
      ByteView rest = bytes;
      datagram::Envelope envelope;
      require(envelope.read(rest) && bytes.size() <= packet_bytes_max_, "its packets are whole");
      require(envelope.type != datagram::Type::kReply || packet.body.empty() ||
                  memory_.may_be_read(packet.body),
              "a reply comes from an open region");
    }
  }

  void on_header(ByteView header, std::size_t payload_size) override {
    require(!fenced && !failure, "an ended link reports no frames");
    require(!header.empty() && header.size() <= transport::kHeaderBytesMax &&
                payload_size <= transport::kPayloadBytesMax,
            "a frame has possible sizes");
    arriving_ = to_bytes(header);
    header_size_ = header.size();
    payload_size_ = payload_size;
    if (payload_size == 0) on_payload();
  }
  // It grows as bytes come, so that a false length costs nothing.
  ByteSpan receive_buffer(std::size_t offset) override {
    require(offset < payload_size_, "a payload stays within its size");
    arriving_.resize(header_size_ + std::min(payload_size_, offset + 512));
    return ByteSpan(arriving_).subspan(header_size_ + offset);
  }
  void on_payload() override { frames.push_back(std::move(arriving_)); }
  void on_direct_done(std::size_t count) override { transfers_done += count; }
  void on_probe_answered() override { ++probes_answered; }
  void on_writable() override {}
  void on_failed(const Error& error) override {
    require(!fenced && !failure, "a link fails once, before its fence");
    failure = error;
  }
  void on_fenced() override { require(!std::exchange(fenced, true), "a link is fenced once"); }

  DatagramMemory& memory_;
  std::size_t packet_bytes_max_;
  TimePoint wake_at_ = kNever;
  Bytes arriving_;
  std::size_t header_size_ = 0;
  std::size_t payload_size_ = 0;
};

}  // namespace dts::fuzz
