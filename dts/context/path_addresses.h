// Where other hosts can reach this one.
#pragma once

#include <span>
#include <vector>

#include "dts/address.h"
#include "dts/config.h"

namespace dts::runtime {

// This host's addresses on those paths that name an address or an interface, in their order.
std::vector<Address> path_addresses(std::span<const PathConfig> paths);

}  // namespace dts::runtime
