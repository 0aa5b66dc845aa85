// This host's network interfaces and their addresses.
#pragma once

#include <string>
#include <vector>

#include "dts/address.h"
#include "dts/error.h"

namespace dts {

struct InterfaceAddress {
  std::string interface;
  Address address;
  unsigned prefix_bits = 0;
  std::string rdma_port{};  // Such as "mlx5_0:1", where an RDMA transport has found the address.

  bool shares_subnet_with(const Address& other) const;
};

// Every IP address in this network namespace, whether its interface is up or not.
Result<std::vector<InterfaceAddress>> interface_addresses();

// As if_nametoindex(): 0, with errno set, on failure. It also records which interface has the name
// now, so that current_interface_name() can follow a later renaming.
unsigned look_up_interface(const std::string& name);

// `configured`, or, if no interface has that name now, the new name of the one that last had it.
std::string current_interface_name(const std::string& configured);

}  // namespace dts
