#include "tools/cli/doctor/transports.h"

#include <cstdlib>

#include "dts/context/context_impl.h"
#include "transports/tcp/tcp.h"

namespace dts::doctor {
namespace {

using runtime::spec_of;

Result<Placement> place_roce(const PathConfig& path, const Address& near) {
  return transport::verbs::place_roce(spec_of(path), near);
}

Result<Placement> place_iwarp(const PathConfig& path, const Address& near) {
  return transport::verbs::place_iwarp(spec_of(path), near);
}

Result<Placement> place_socket(const PathConfig& path, const Address& near) {
  const auto addresses = transport::make_tcp_transport()->locate(spec_of(path), near);
  if (!addresses) return addresses.error();
  return Placement{addresses->front()};
}

constexpr TransportProfile kRoce{
    .uses_rdma = true, .header_bytes = 96, .firewall = "UDP port 4791", .place = place_roce};
constexpr TransportProfile kIwarp{
    .uses_rdma = true,
    .firewall = "the path's TCP port, which `port` fixes at the accepting end",
    .device_fix =
        "run `modprobe siw` and `rdma link add siw0 type siw netdev INTERFACE`, or load an iWARP "
        "NIC's driver, until `ibv_devinfo` lists the device",
    .place = place_iwarp};
constexpr TransportProfile kTcp{
    .descriptors_per_link = 1,
    .follows_routes = true,
    .firewall = "the path's TCP port, which `port` fixes at the accepting end",
    .place = place_socket};
constexpr TransportProfile kUdp{.follows_routes = true,
                                .firewall = "UDP between the path's two addresses, on any port",
                                .place = place_socket};
constexpr TransportProfile kUd{.uses_rdma = true,
                               .header_bytes = 96,
                               .firewall = "UDP between the path's two addresses, on any port",
                               .place = place_roce};

}  // namespace

// With no default case, the compiler asks for a new transport's profile.
const TransportProfile& profile_of(const PathConfig& path) {
  switch (path.transport) {
    case TransportKind::kRoce:
      return kRoce;
    case TransportKind::kTcp:
      return kTcp;
    case TransportKind::kIwarp:
      return kIwarp;
    case TransportKind::kDatagram:
      return path.carrier == Carrier::kUd ? kUd : kUdp;
  }
  std::abort();  // Config::validate() admits no other.
}

}  // namespace dts::doctor
