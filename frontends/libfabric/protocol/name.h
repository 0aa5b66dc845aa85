// An endpoint's address, as fi_getname() gives it.
#pragma once

#include <string>
#include <vector>

#include "dts/address.h"
#include "frontends/libfabric/protocol/header.h"

namespace dts::libfabric {

struct Name {
  // Every name has this size, which is the most that NCCL's plugin takes.
  using Bytes = std::array<std::byte, 56>;

  // It keeps the first addresses that fit: seven of IPv4, or two of IPv6.
  Bytes encode() const;
  // Nothing unless encode() could have made it.
  static std::optional<Name> decode(const Bytes& bytes);
  std::string to_string() const;

  EndpointId id = 0;
  std::uint64_t host = 0;          // Endpoints with the same one can share memory.
  std::vector<Address> addresses;  // Of its dts listener. They have one port.
};

}  // namespace dts::libfabric
