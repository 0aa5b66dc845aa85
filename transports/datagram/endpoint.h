// One local address and port, with every link, dial and listener that a worker has there.
#pragma once

#include <array>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "transports/datagram/engine/datagram_link.h"
#include "transports/datagram/handshake_packet.h"
#include "transports/datagram/packet_cipher.h"
#include "transports/datagram/udp.h"

namespace dts::transport::datagram {

// What a worker's endpoints share. The DatagramWorker owns it.
struct WorkerState {
  Reactor& reactor;
  UdProvider* ud;
  // Held while a link may touch a region. A thread that revokes a region takes it to wait for that.
  std::recursive_mutex region_mutex;
  SharedLinkState shared;
  UdpScratch scratch;
  PacketCipher::Scratch cipher_scratch;
};

// Receives the packets that bear one id. It is a link or a dial.
class PacketHandler {
 public:
  virtual void on_packet(Type type, ByteView rest, TimePoint now) = 0;
  virtual void after_packets(TimePoint /*now*/) {}
  virtual void on_hello_again(const Arrival& /*hello*/) {}
  virtual void on_port_unreachable() = 0;
  virtual void on_broken(const Error& why) = 0;

  Address peer;  // Packets count only from its host.

 protected:
  ~PacketHandler() = default;
};

// Owns the carriers of one address, gives each packet to the handler of its id, and answers dials.
// The DatagramWorker destroys it once no link, dial or listener holds it, and never from inside its
// own poll. Only the worker's thread calls it.
class Endpoint final : public std::enable_shared_from_this<Endpoint>, private CarrierHandler {
 public:
  Endpoint(WorkerState& worker, PathSpec spec);
  virtual ~Endpoint() = default;
  Result<> open(const Address& local);

  WorkerState& worker() const { return worker_; }
  const PathSpec& spec() const { return spec_; }
  const Address& address() const { return udp_->address(); }
  Carrier& carrier() const { return ud_ ? *ud_ : *udp_; }
  bool is_broken() const { return broken_; }
  bool is_usable() const { return !broken_ && udp_->interface_is_current(); }

  AcceptHandler* accept_handler = nullptr;  // While it listens.

  void enter(LinkId id, PacketHandler& handler) { handlers_[id] = &handler; }
  // Does nothing if another handler has taken the id, as a link does from its dial.
  void leave(LinkId id, const PacketHandler& handler);
  // `attempt` varies the source port.
  void send_handshake(const Address& to, const HandshakePacket::Bytes& packet,
                      std::size_t attempt = 0);

 private:
  void on_arrivals(std::span<const Arrival> arrivals) override;
  void on_broken(const Error& why) override;
  void on_port_unreachable(ByteView packet, const Address& to);
  void on_unknown(const Envelope& envelope, ByteView rest, const Address& from);
  void on_hello(LinkId id, ByteView rest, const Address& from);
  std::uint64_t cookie(LinkId id, const Address& from, std::int64_t periods_ago) const;
  PacketHandler* find(LinkId id) const;

  WorkerState& worker_;
  PathSpec spec_;
  std::array<unsigned char, 16> cookie_key_{};
  bool broken_ = false;
  std::unordered_map<LinkId, PacketHandler*> handlers_;
  std::vector<LinkId> touched_;
  LinkId last_closed_ = 0;  // The id that last got a kClose in this batch.
  std::unique_ptr<UdpCarrier> udp_;
  std::unique_ptr<Carrier> ud_;
};

}  // namespace dts::transport::datagram
