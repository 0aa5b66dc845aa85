// The two protocols that carry reliable connections, and how a person gets a device for each.
#pragma once

#include <string_view>

namespace dts::transport::verbs {

// The rest of their differences are in RoceLink and IwarpLink.
struct RdmaProtocol {
  bool over_tcp;  // Its ports are TCP's, and the kernel moves its queue pairs from state to state.
  std::string_view name;
  std::string_view address;  // What a device must have for an IP address to be usable.
  std::string_view no_device;
};

inline constexpr RdmaProtocol kRoce{
    .over_tcp = false,
    .name = "RoCE",
    .address = "RoCEv2 GID",
    .no_device =
        "this host has no RoCE device; load the NIC's RDMA driver, or make a software one with "
        "`rdma link add rxe0 type rxe netdev INTERFACE`"};

inline constexpr RdmaProtocol kIwarp{
    .over_tcp = true,
    .name = "iWARP",
    .address = "iWARP port",
    .no_device =
        "this host has no iWARP device; make a software one with `modprobe siw` and `rdma link add "
        "siw0 type siw netdev INTERFACE` (Debian's kernel lacks siw: see docs/paths.md)"};

}  // namespace dts::transport::verbs
