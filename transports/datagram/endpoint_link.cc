#include "transports/datagram/endpoint_link.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace dts::transport::datagram {
namespace {

// RoCE's smallest MTU. A peer that claims less gets this.
constexpr std::size_t kPacketBytesMin = 256;

// The DatagramLink that does real I/O. Its owner and its thread are as for any Link.
class EndpointLink final : public DatagramLink, private PacketHandler {
 public:
  EndpointLink(std::shared_ptr<Endpoint> endpoint, LinkId id, const Address& remote,
               std::unique_ptr<Destination> destination, std::size_t peer_bytes_max,
               const HandshakePacket::Bytes* welcome)
      : DatagramLink(
            endpoint->worker().shared,
            {id, endpoint->carrier().lanes(),
             std::min(destination->packet_bytes_max(), std::max(peer_bytes_max, kPacketBytesMin))}),
        endpoint_(std::move(endpoint)),
        destination_(std::move(destination)),
        welcome_(welcome != nullptr ? std::make_unique<HandshakePacket::Bytes>(*welcome) : nullptr),
        timer_(endpoint_->worker().reactor, [this] {
          const std::lock_guard lock(endpoint_->worker().region_mutex);
          on_timer(Clock::now());
        }) {
    peer = remote;
    endpoint_->enter(id, *this);
  }
  ~EndpointLink() override {
    send_close();
    endpoint_->leave(id(), *this);
  }

  void encrypt(const LinkSecrets& secrets) {
    cipher_ = std::make_unique<PacketCipher>(secrets, endpoint_->worker().cipher_scratch);
    reserve_in_packets(PacketCipher::kOverheadBytes);
  }

  LinkCaps caps() const override {
    LinkCaps caps = DatagramLink::caps();
    caps.polled = endpoint_->carrier().is_polled();
    return caps;
  }
  void flush() override {
    const std::lock_guard lock(endpoint_->worker().region_mutex);
    DatagramLink::flush();
  }
  std::string describe() const override {
    const Drops& drops = endpoint_->worker().shared.drops;
    return fmt::format(
        "{}, {}; this worker has dropped {} stray, {} truncated, {} stale, {} duplicate, {} "
        "overflowing and {} forged or replayed packets",
        endpoint_->carrier().describe(), DatagramLink::describe(), drops.stray, drops.truncated,
        drops.stale, drops.duplicate, drops.overflow, drops.unauthentic);
  }

 private:
  TimePoint read_clock() override { return Clock::now(); }
  void transmit(Lane lane, std::span<const Packet> packets) override {
    if (endpoint_->is_broken()) return;
    destination_->send(lane, cipher_ ? cipher_->seal(packets) : packets);
  }
  void wake_by(TimePoint time) override {
    if (time < timer_.due()) timer_.arm(time);
  }

  void on_packet(Type type, ByteView rest, TimePoint now) override {
    if (type >= Type::kHello) [[unlikely]] {
      ++endpoint_->worker().shared.drops.duplicate;  // The dial is over.
      return;
    }
    // An end that has forgotten the link answers with a bare kClose. Like a TCP reset, that can be
    // forged, and only ends the link.
    if (cipher_ && (type != Type::kClose || !rest.empty())) {
      const std::optional<ByteView> opened = cipher_->open(type, id(), rest);
      if (!opened) [[unlikely]] {
        ++endpoint_->worker().shared.drops.unauthentic;
        return;
      }
      rest = *opened;
    }
    welcome_.reset();
    DatagramLink::on_packet(type, rest, now);
  }
  void after_packets(TimePoint now) override { DatagramLink::after_packets(now); }
  void on_hello_again(const Arrival& hello) override {
    ++endpoint_->worker().shared.drops.duplicate;
    if (welcome_ && hello.packet.size() >= welcome_->size() && hello.from.port() != 0) {
      endpoint_->send_handshake(hello.from, *welcome_);
    }
  }
  void on_port_unreachable() override { on_unreachable(); }
  void on_broken(const Error& why) override { fail({Errc::kPathFailed, why.message}); }

  std::shared_ptr<Endpoint> endpoint_;
  std::unique_ptr<Destination> destination_;
  std::unique_ptr<HandshakePacket::Bytes> welcome_;
  std::unique_ptr<PacketCipher> cipher_;  // Null on a link that is not encrypted.
  Timer timer_;
};

}  // namespace

std::unique_ptr<Link> make_link(std::shared_ptr<Endpoint> endpoint, LinkId id, const Address& peer,
                                std::unique_ptr<Destination> destination,
                                std::size_t peer_bytes_max, const HandshakePacket::Bytes* welcome) {
  return std::make_unique<EndpointLink>(std::move(endpoint), id, peer, std::move(destination),
                                        peer_bytes_max, welcome);
}

void encrypt_link(Link& link, const LinkSecrets& secrets) {
  static_cast<EndpointLink&>(link).encrypt(secrets);
}

}  // namespace dts::transport::datagram
