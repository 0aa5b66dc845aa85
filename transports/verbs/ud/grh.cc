#include "transports/verbs/ud/grh.h"

#include <netinet/ip.h>
#include <netinet/ip6.h>

#include <cstring>

namespace dts::transport::verbs::ud {
namespace {

static_assert(sizeof(ip6_hdr) == kGrhBytes);

template <typename To, typename From>
To load(const From* bytes) {
  To value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

}  // namespace

GidBytes gid_of(const Address& host) {
  if (host.family() == AF_INET6) {
    const auto address = load<sockaddr_in6>(host.data());
    return load<GidBytes>(&address.sin6_addr);
  }
  const auto address = load<sockaddr_in>(host.data());
  GidBytes gid{};
  gid[10] = gid[11] = std::byte{0xff};
  std::memcpy(&gid[12], &address.sin_addr, sizeof address.sin_addr);
  return gid;
}

Address source_of(std::span<const std::byte, kGrhBytes> grh, const Address& local) {
  if (local.family() == AF_INET) {
    const auto header = load<ip>(grh.last<sizeof(ip)>().data());
    auto address = load<sockaddr_in>(local.data());
    if (header.ip_v != 4 || header.ip_dst.s_addr != address.sin_addr.s_addr) return {};
    address = {.sin_family = AF_INET, .sin_addr = header.ip_src};
    return Address::from_sockaddr(reinterpret_cast<const sockaddr*>(&address));
  }
  const auto header = load<ip6_hdr>(grh.data());
  if (header.ip6_vfc >> 4 != 6 || load<GidBytes>(&header.ip6_dst) != gid_of(local)) {
    return {};
  }
  const sockaddr_in6 address{.sin6_family = AF_INET6, .sin6_addr = header.ip6_src};
  return Address::from_sockaddr(reinterpret_cast<const sockaddr*>(&address))
      .with_scope(local.scope());
}

}  // namespace dts::transport::verbs::ud
