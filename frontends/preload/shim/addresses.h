// Socket addresses as the program passes and gets them.
#pragma once

#include <netinet/in.h>

#include <cstdint>
#include <optional>

#include "frontends/preload/control.h"

namespace dts::preload {

// Nothing unless it is a whole IPv4 or IPv6 address.
std::optional<sockaddr_in6> read_address(const sockaddr* address, socklen_t size);
// As the kernel does: `room` bytes at most, and then the whole size.
void write_address(const sockaddr_in6& address, sockaddr* into, socklen_t room, socklen_t* size);

// In host byte order. Zero for an IPv6 address that is not a mapped one.
std::uint32_t ipv4_of(const sockaddr_in6& address);
bool is_in_subnets(const sockaddr_in6& address);

}  // namespace dts::preload
