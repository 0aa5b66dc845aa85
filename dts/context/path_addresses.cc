#include "dts/context/path_addresses.h"

#include "base/interfaces.h"

namespace dts::runtime {

std::vector<Address> path_addresses(std::span<const PathConfig> paths) {
  std::vector<Address> addresses;
  const auto interfaces = interface_addresses();
  for (const PathConfig& path : paths) {
    if (!path.address.empty()) {
      addresses.push_back(path.address);
    } else if (interfaces && !path.interface.empty()) {
      const std::string name = current_interface_name(path.interface);
      for (const InterfaceAddress& entry : *interfaces) {
        if (entry.interface == name) addresses.push_back(entry.address);
      }
    }
  }
  // Another host would not know the scope of these.
  std::erase_if(addresses, [](const Address& address) { return address.is_link_local(); });
  return addresses;
}

}  // namespace dts::runtime
