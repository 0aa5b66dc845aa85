// Chooses the local port for a path.
#pragma once

#include <vector>

#include "transports/transport.h"
#include "transports/verbs/devices.h"

namespace dts::transport::verbs {

// As Transport::locate().
Result<std::vector<Port>> locate(Devices& devices, const PathSpec& spec, const Address& near);
Result<std::vector<InterfaceAddress>> locate_addresses(Devices& devices, const PathSpec& spec,
                                                       const Address& near);

// The activated port that has `local`. If that is empty or a wildcard, it is the best one for
// reaching `remote`, which is empty for a listener.
Result<Port> choose_port(Devices& devices, const PathSpec& spec, const Address& local,
                         const Address& remote);

}  // namespace dts::transport::verbs
