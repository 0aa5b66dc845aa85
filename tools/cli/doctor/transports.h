// All that the doctor knows about each transport. A new one is a new entry in transports.cc.
#pragma once

#include <string_view>

#include "tools/cli/doctor/facts.h"

namespace dts::doctor {

struct TransportProfile {
  bool uses_rdma = false;  // It needs a device, and pins memory.
  unsigned descriptors_per_link = 0;
  // Without `interface`, the routing table picks the path's egress. With no `address` either, the
  // path uses the addresses of the handshake.
  bool follows_routes = false;
  unsigned header_bytes = 0;    // Between its path MTU and the interface's. Zero if it has no MTU.
  std::string_view firewall;    // What must pass between the hosts.
  std::string_view device_fix;  // How to get its device, if not as for RoCE.
  // Picks the local address and port as the library would. It does I/O, so only gather() calls it.
  Result<Placement> (*place)(const PathConfig& path, const Address& near) = nullptr;
};

const TransportProfile& profile_of(const PathConfig& path);

}  // namespace dts::doctor
