// A carrier of UDP sockets on one address. The first has the port that peers send to.
#pragma once

#include <functional>
#include <list>
#include <memory>
#include <vector>

#include "base/fd.h"
#include "transports/datagram/carrier.h"

namespace dts::transport::datagram {

// Where a worker's sockets receive. Its pages are touched only as far as packets reach.
struct UdpScratch {
  static constexpr std::size_t kMessages = 8;
  static constexpr std::size_t kMessageBytes = 64 << 10;  // The kernel may join packets up to this.

  std::unique_ptr<std::byte[]> bytes;
  std::vector<Arrival> arrivals;
};

// It has a socket for each lane, and uses GSO and GRO where the kernel has them. An Endpoint owns
// it, and the worker's reactor runs it.
class UdpCarrier final : public Carrier {
 public:
  struct Setup {
    PathSpec spec;
    Address local;
    std::size_t lanes = 1;
    // Called for an ICMP "port unreachable", with the start of the packet that caused it.
    std::function<void(ByteView packet, const Address& to)> on_port_unreachable;
  };

  static Result<std::unique_ptr<UdpCarrier>> open(Reactor& reactor, UdpScratch& scratch,
                                                  CarrierHandler& handler, Setup setup);
  // The address that the routing table would send to `remote` from.
  static Result<Address> source_for(const PathSpec& spec, const Address& remote);

  const Address& address() const { return address_; }
  bool interface_is_current() const;
  std::size_t packet_bytes_max() const { return packet_bytes_max_; }
  void send(std::size_t lane, const Address& to, std::span<const Packet> packets);

  std::size_t lanes() const override { return sockets_.size(); }
  std::uint32_t number() const override { return address_.port(); }
  Result<std::unique_ptr<Destination>> reach(const Address& host, std::uint32_t number) override;
  std::string describe() const override;

 private:
  UdpCarrier(UdpScratch& scratch, CarrierHandler& handler) : scratch_(scratch), handler_(handler) {}
  Result<> add_socket(Reactor& reactor, const PathSpec& spec, const Address& local);
  bool receive(int socket);
  void read_icmp_errors(int socket);

  UdpScratch& scratch_;
  CarrierHandler& handler_;
  std::function<void(ByteView, const Address&)> on_port_unreachable_;
  Address address_;
  std::string interface_;
  std::size_t packet_bytes_max_ = 0;
  bool segments_ = false;  // The kernel cuts one send into packets (GSO).
  std::vector<Fd> sockets_;
  std::list<Watch> watches_;
};

}  // namespace dts::transport::datagram
