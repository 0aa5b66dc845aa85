// Asks the kernel what this network namespace's interfaces depend on, and where its routes lead.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "dts/address.h"
#include "dts/error.h"

namespace dts {

struct NetworkInterface {
  std::string name;
  bool up = false;
  bool carrier = false;
  unsigned mtu = 0;
  std::vector<std::string> lower;  // The parent of a VLAN or macvlan; a bond's or bridge's members.
  // What else it depends on, in words for a person: a PCI card, or a parent in another namespace.
  std::string hardware;
  // A tunnel, or a bridge that joins only this host's containers and virtual machines.
  bool has_no_wire = false;
};

Result<std::vector<NetworkInterface>> list_interfaces();

// The nearest thing that traffic over both interfaces depends on, such as "interface bond0".
std::optional<std::string> common_support(const std::vector<NetworkInterface>& all,
                                          const std::string& one, const std::string& other);

// Whether traffic over `interface` passes `lower`, which may be the same one.
bool runs_over(const std::vector<NetworkInterface>& all, const std::string& interface,
               const std::string& lower);

struct KernelRoute {
  std::string interface;
  Address source;
};

// What the routing table does with a packet for `to`. `from` may be empty.
std::optional<KernelRoute> look_up_route(const Address& to, const Address& from);

}  // namespace dts
