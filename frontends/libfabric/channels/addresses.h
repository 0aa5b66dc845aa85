// Chooses the addresses that an endpoint gives out.
#pragma once

#include <vector>

#include "dts/address.h"
#include "dts/context.h"

namespace dts::libfabric {

// Those of the configured paths. With none, those of RoCE ports and then the host's others, since
// the default paths follow the address that is dialled. Never empty.
std::vector<Address> choose_addresses(const Context& context);

}  // namespace dts::libfabric
