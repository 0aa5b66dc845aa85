// Asks the kernel about this network namespace. Nothing is sent to another host.
#pragma once

#include "tools/cli/doctor/facts.h"

namespace dts::doctor {

Ipv4Settings read_ipv4_settings(const std::string& interface);

// The far end of one of this process's connected sockets at `local`, or else empty.
Address connected_peer_of(const Address& local);

}  // namespace dts::doctor
