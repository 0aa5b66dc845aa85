// Asks the kernel about this network namespace. Nothing is sent to another host.
#pragma once

#include "tools/cli/doctor/facts.h"

namespace dts::doctor {

Result<std::vector<Link>> list_links();

struct Route {
  std::string interface;
  Address source;
};
// What the routing table does with a packet for `to`. `from` may be empty.
std::optional<Route> find_route(const Address& to, const Address& from);

// The far end of one of this process's connected sockets at `local`, or else empty.
Address connected_peer_of(const Address& local);

}  // namespace dts::doctor
