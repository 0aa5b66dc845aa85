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

  bool shares_subnet_with(const Address& other) const;
};

// Every IP address in this network namespace, whether its interface is up or not.
Result<std::vector<InterfaceAddress>> interface_addresses();

// `configured`, or, if no interface has that name now, the new name of the one that last had it.
std::string current_interface_name(const std::string& configured);

}  // namespace dts
