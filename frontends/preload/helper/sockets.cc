#include "frontends/preload/helper/sockets.h"

#include <cerrno>
#include <cstring>

#include "base/mapped_address.h"

namespace dts::preload {
namespace {

constexpr int kHighestTtl = 255;

template <typename Call>
int call_with(Call call, const Fd& socket, const Address& address) {
  const int family = family_of(socket);
  const sockaddr_in6 raw = to_sockaddr(address, family);
  const socklen_t size = family == AF_INET ? sizeof(sockaddr_in) : sizeof raw;
  return call(socket.get(), reinterpret_cast<const sockaddr*>(&raw), size) == 0 ? 0 : errno;
}

}  // namespace

Fd make_socket(int family, int type) {
  return Fd(socket(family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

bool was_ever_connected(const Fd& socket) {
  // libc's tcp_info may end before this field. The SYN counts as one acknowledged byte.
  struct Info {
    std::uint64_t earlier_fields[15];
    std::uint64_t bytes_acked;
  };
  return get_option<Info>(socket, IPPROTO_TCP, TCP_INFO).bytes_acked != 0;
}

sockaddr_in6 to_sockaddr(const Address& address, int family) {
  sockaddr_in6 raw{};
  if (address.family() == AF_INET && family == AF_INET6) {
    raw = {AF_INET6, htons(address.port()), 0, ipv6_host_of(address)};
  } else {
    std::memcpy(&raw, address.data(), address.size());
  }
  return raw;
}

Address ipv4_address(std::uint32_t host) {
  const sockaddr_in raw{AF_INET, 0, {htonl(host)}};
  return Address::from_sockaddr(reinterpret_cast<const sockaddr*>(&raw));
}

int bind_to(const Fd& socket, const Address& address) { return call_with(bind, socket, address); }

int connect_to(const Fd& socket, const Address& address) {
  return call_with(connect, socket, address);
}

void disconnect(const Fd& socket) {
  const sockaddr nowhere{AF_UNSPEC};
  [[maybe_unused]] const int result = connect(socket.get(), &nowhere, sizeof nowhere);
}

Address peer_address(const Fd& socket) {
  sockaddr_in6 raw{};
  socklen_t size = family_of(socket) == AF_INET ? sizeof(sockaddr_in) : sizeof raw;
  getsockopt(socket.get(), SOL_SOCKET, SO_PEERNAME, &raw, &size);
  return to_address(raw);
}

Address source_for(const Address& destination) {
  const Fd probe = make_socket(destination.family(), SOCK_DGRAM);
  return connect_to(probe, destination) == 0 ? local_address(probe).with_port(0) : Address();
}

bool is_own_address(const Address& address) {
  if (address.is_link_local()) return true;  // It cannot be bound without the sender's scope.
  return bind_to(make_socket(address.family(), SOCK_DGRAM), address.with_port(0)) == 0;
}

// An IPv6 socket may carry either protocol. On an IPv4 socket the second call fails.
void set_muted(const Fd& socket, bool muted) {
  set_option(socket, IPPROTO_IP, IP_MINTTL, muted ? kHighestTtl : 0);
  set_option(socket, IPPROTO_IPV6, IPV6_MINHOPCOUNT, muted ? kHighestTtl : 0);
}

void set_highest_ttl(const Fd& socket, bool highest) {
  constexpr int kDefault = -1;
  set_option(socket, IPPROTO_IP, IP_TTL, highest ? kHighestTtl : kDefault);
  set_option(socket, IPPROTO_IPV6, IPV6_UNICAST_HOPS, highest ? kHighestTtl : kDefault);
}

}  // namespace dts::preload
