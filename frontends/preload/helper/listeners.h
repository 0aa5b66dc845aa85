// The program's listening sockets, and the discovery ports at which the helper takes their invites.
#pragma once

#include <array>
#include <functional>
#include <map>
#include <unordered_map>

#include "frontends/preload/helper/datagram_socket.h"
#include "frontends/preload/helper/open_sockets.h"

namespace dts::preload {

// It holds no listener open, so the program's close takes effect at once.
class Listeners {
 public:
  using Handler = std::function<void(DatagramSocket& socket, const DatagramSocket::Datagram&)>;

  Listeners(Loop& loop, Handler handler) : loop_(loop), handler_(std::move(handler)) {}

  // False unless it is a TCP socket with a port.
  bool add(const Fd& socket);
  // Whether a connection to this address of the host would reach one of them.
  bool has(const Address& address);
  bool has_discovery_port(std::uint16_t tcp_port) const;
  // Passes the datagrams that have come for this TCP port to the handler now.
  void receive(std::uint16_t tcp_port);

  // Frees the ports of closed listeners, and tries again for those that were taken.
  void refresh();

 private:
  struct Listener {
    Address address;
    bool takes_both_families;
  };
  // The discovery ports that some TCP ports share. The first is used if it is free.
  struct Ports {
    Ports(Listeners& owner, std::uint16_t tcp_port);
    void open(std::uint16_t tcp_port);

    Task task;
    std::array<DatagramSocket, 2> sockets;
  };

  void forget_closed();

  Loop& loop_;
  Handler handler_;
  OpenSockets open_;
  std::unordered_map<ino_t, Listener> listeners_;
  std::map<std::uint16_t, Ports> ports_;  // By the first discovery port.
};

}  // namespace dts::preload
