// One local address and port, with every path, dial and listener that a worker has there.
#pragma once

#include <array>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "transports/datagram/engine/channel.h"
#include "transports/datagram/greeting.h"
#include "transports/datagram/udp.h"

namespace dts::transport::datagram {

// What a worker's stations share.
struct Yard {
  Reactor& reactor;
  UdProvider* ud;
  // Held while a channel may touch a region, so that another thread can revoke one.
  std::recursive_mutex touching;
  Commons commons;
  UdpScratch scratch;
};

// Whoever waits for packets with one id: a path or a dial.
class Addressee {
 public:
  virtual void on_packet(Type type, ByteView rest, TimePoint now) = 0;
  virtual void after_packets(TimePoint /*now*/) {}
  virtual void on_hello_again(const Arrival& /*hello*/) {}
  virtual void on_bounce() = 0;
  virtual void on_broken(const Error& why) = 0;

  Address peer;  // Packets count only from its host.

 protected:
  ~Addressee() = default;
};

// Its paths, dials and listener each hold it. It must not be destroyed from inside its own poll.
class Station final : public std::enable_shared_from_this<Station>, private CarrierSink {
 public:
  Station(Yard& yard, PathSpec spec);
  virtual ~Station() = default;
  Result<> open(const Address& local);

  Yard& yard() const { return yard_; }
  const PathSpec& spec() const { return spec_; }
  const Address& address() const { return udp_->address(); }
  Carrier& carrier() const { return ud_ ? *ud_ : *udp_; }
  bool is_broken() const { return broken_; }
  bool is_usable() const { return !broken_ && udp_->interface_is_current(); }

  Gate* gate = nullptr;  // While it listens.

  void enter(PathId id, Addressee& addressee) { addressees_[id] = &addressee; }
  // Unless another has taken its place.
  void leave(PathId id, const Addressee& addressee);
  // `attempt` varies the source port.
  void greet(const Address& to, const Greeting::Bytes& packet, std::size_t attempt = 0);

 private:
  void on_arrivals(std::span<const Arrival> arrivals) override;
  void on_broken(const Error& why) override;
  void on_bounce(ByteView packet, const Address& to);
  void on_unknown(const Envelope& envelope, ByteView rest, const Address& from);
  void on_hello(PathId id, ByteView rest, const Address& from);
  std::uint64_t cookie(PathId id, const Address& from, std::int64_t periods_ago) const;
  Addressee* find(PathId id) const;

  Yard& yard_;
  PathSpec spec_;
  std::array<unsigned char, 16> cookie_key_{};
  bool broken_ = false;
  std::unordered_map<PathId, Addressee*> addressees_;
  std::vector<PathId> touched_;
  PathId last_closed_ = 0;  // In this batch.
  std::unique_ptr<UdpCarrier> udp_;
  std::unique_ptr<Carrier> ud_;
};

}  // namespace dts::transport::datagram
