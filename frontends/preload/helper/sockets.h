// Small questions to, and settings of, kernel sockets.
#pragma once

#include <netinet/tcp.h>
#include <sys/socket.h>

#include <cstdint>

#include "base/socket.h"

namespace dts::preload {

// A non-blocking one.
Fd make_socket(int family, int type);
inline int family_of(const Fd& socket) { return get_option(socket, SOL_SOCKET, SO_DOMAIN); }
// One of TCP_ESTABLISHED and the rest, or zero if it is no TCP socket.
inline int tcp_state(const Fd& socket) {
  return get_option<std::uint8_t>(socket, IPPROTO_TCP, TCP_INFO);
}
inline bool is_connected(int state) { return state == TCP_ESTABLISHED || state == TCP_CLOSE_WAIT; }
bool was_ever_connected(const Fd& socket);

// As a socket of `family` spells it: an IPv4 address is mapped for an IPv6 socket.
sockaddr_in6 to_sockaddr(const Address& address, int family);
inline Address to_address(const sockaddr_in6& raw) {
  return Address::from_sockaddr(reinterpret_cast<const sockaddr*>(&raw));
}
// `host` is in host byte order.
Address ipv4_address(std::uint32_t host);

// Each returns 0 or an error number.
int bind_to(const Fd& socket, const Address& address);
int connect_to(const Fd& socket, const Address& address);
// Ends a TCP connection or connect at once, and leaves the socket open.
void disconnect(const Fd& socket);

// Empty on failure. A socket that is still connecting has a peer too.
Address peer_address(const Fd& socket);
// The address that this host would send from, with no port. Empty if there is no route.
Address source_for(const Address& destination);
bool is_own_address(const Address& address);

// Whether closing the socket, which the death of the helper also does, resets its connection.
inline void reset_on_close(const Fd& socket, bool resets) {
  set_option(socket, SOL_SOCKET, SO_LINGER, linger{resets ? 1 : 0, 0});
}

// A muted socket drops every packet but those sent with the highest TTL, so it acts as if the
// network were down. This needs no privilege, unlike a packet filter.
void set_muted(const Fd& socket, bool muted);
// Whether the socket's packets reach a muted one.
void set_highest_ttl(const Fd& socket, bool highest);

}  // namespace dts::preload
