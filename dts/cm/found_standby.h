// Chooses the addresses of the standby that a config with a key and no paths gets.
//
// The leader offers its addresses on other NICs than the dialled address's. The follower takes one
// on whose subnet it has an address too.
#pragma once

#include <span>
#include <vector>

#include "dts/cm/address_pairs.h"
#include "dts/cm/nic_lookup.h"

namespace dts::runtime {

// This host's addresses that could carry a standby for traffic over the interface `beside`.
std::vector<InterfaceAddress> standby_candidates(NicLookup& nics, const std::string& beside,
                                                 TimePoint now);

// The follower's choices, best first. `failed` is the interface that it chose last, if that got no
// link; then the next one has its turn.
std::vector<RankedPair> standby_pairs(NicLookup& nics, const std::string& beside,
                                      std::span<const Address> offered, const std::string& failed,
                                      TimePoint now);

}  // namespace dts::runtime
