#include "frontends/libfabric/channels/addresses.h"

#include <algorithm>

#include "base/interfaces.h"
#include "dts/context/path_addresses.h"
#include "transports/verbs/inventory.h"

namespace dts::libfabric {

std::vector<Address> choose_addresses(const Context& context) {
  std::vector<Address> addresses;
  const auto add = [&](const Address& address) {
    const auto is_same = [&](const Address& other) { return other.same_host(address); };
    if (!address.is_link_local() && std::ranges::none_of(addresses, is_same)) {
      addresses.push_back(address);
    }
  };
  std::ranges::for_each(runtime::path_addresses(context.config().paths), add);
  if (addresses.empty()) {
    for (const auto& port : transport::verbs::take_inventory().ports) {
      if (!port.active) continue;
      for (const auto& gid : port.gids) add(gid.local.address);
    }
    if (const auto all = interface_addresses()) {
      for (const InterfaceAddress& entry : *all) {
        if (!entry.address.is_loopback()) add(entry.address);
      }
    }
  }
  if (addresses.empty()) add(*Address::parse_host("127.0.0.1"));
  // A name has room for more of these, and so for every path.
  std::ranges::stable_partition(addresses,
                                [](const Address& one) { return one.family() == AF_INET; });
  return addresses;
}

}  // namespace dts::libfabric
