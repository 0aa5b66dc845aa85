// The IPv6 spelling of an address of either family.
#pragma once

#include "dts/address.h"

namespace dts {

// An IPv4 host becomes ::ffff:A.B.C.D.
inline in6_addr ipv6_host_of(const Address& address) {
  if (address.family() == AF_INET6) {
    return reinterpret_cast<const sockaddr_in6*>(address.data())->sin6_addr;
  }
  in6_addr host{};
  host.s6_addr16[5] = 0xffff;
  host.s6_addr32[3] = reinterpret_cast<const sockaddr_in*>(address.data())->sin_addr.s_addr;
  return host;
}

}  // namespace dts
