// The hosts whose helpers this user has reached, and their addresses on other networks.
//
// They are files in the run directory, so that a program that starts during an outage finds them.
// An entry is only a hint: whoever answers at one of its addresses must still have the key.
#pragma once

#include <vector>

#include "dts/address.h"

namespace dts::preload::known_hosts {

struct Host {
  Address source;  // This host's own address towards it, for a time when there is no route.
  std::vector<Address> alternates;
};

// With no alternates if the host is not known. Ports are ignored.
Host load(const Address& address);
void store(const Address& address, const Host& host);

}  // namespace dts::preload::known_hosts
