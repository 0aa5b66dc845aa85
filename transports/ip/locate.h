// Which local addresses a path over kernel sockets may use.
#pragma once

#include "transports/transport.h"

namespace dts::transport::ip {

// As Transport::locate(). The addresses have no port.
Result<std::vector<InterfaceAddress>> locate(const PathSpec& spec, const Address& near);

// The error lists the interfaces that exist.
Result<std::uint32_t> interface_index(const std::string& name);

}  // namespace dts::transport::ip
