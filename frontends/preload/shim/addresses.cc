#include "frontends/preload/shim/addresses.h"

#include <cstring>
#include <span>

#include "frontends/preload/shim/process.h"

namespace dts::preload {
namespace {

in6_addr as_ipv6(const sockaddr_in6& address) {
  if (address.sin6_family == AF_INET6) return address.sin6_addr;
  sockaddr_in ipv4{};
  std::memcpy(&ipv4, &address, sizeof ipv4);
  in6_addr mapped{};
  mapped.s6_addr16[5] = 0xffff;
  mapped.s6_addr32[3] = ipv4.sin_addr.s_addr;
  return mapped;
}

bool contains(const control::Subnet& subnet, const in6_addr& host) {
  if (IN6_IS_ADDR_V4MAPPED(&host) != IN6_IS_ADDR_V4MAPPED(&subnet.address)) return false;
  for (unsigned i = 0; i * 8 < subnet.prefix_bits; ++i) {
    const unsigned bits = std::min(subnet.prefix_bits - i * 8, 8U);
    if ((host.s6_addr[i] ^ subnet.address.s6_addr[i]) >> (8 - bits) != 0) return false;
  }
  return true;
}

}  // namespace

std::optional<sockaddr_in6> read_address(const sockaddr* address, socklen_t size) {
  if (address == nullptr || size < sizeof(sockaddr_in)) return std::nullopt;
  sockaddr_in6 copy{};
  std::memcpy(&copy, address, std::min<std::size_t>(size, sizeof copy));
  if (copy.sin6_family == AF_INET || (copy.sin6_family == AF_INET6 && size >= sizeof copy)) {
    return copy;
  }
  return std::nullopt;
}

void write_address(const sockaddr_in6& address, sockaddr* into, socklen_t room, socklen_t* size) {
  *size = address.sin6_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
  std::copy_n(reinterpret_cast<const char*>(&address), std::min(room, *size),
              reinterpret_cast<char*>(into));
}

std::uint32_t ipv4_of(const sockaddr_in6& address) {
  const in6_addr host = as_ipv6(address);
  return IN6_IS_ADDR_V4MAPPED(&host) ? ntohl(host.s6_addr32[3]) : 0;
}

bool is_in_subnets(const sockaddr_in6& address) {
  const in6_addr host = as_ipv6(address);
  return std::ranges::any_of(
      std::span(process.settings.subnets).first(process.settings.subnet_count),
      [&](const control::Subnet& subnet) { return contains(subnet, host); });
}

}  // namespace dts::preload
