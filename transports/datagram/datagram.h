// The datagram transport: reliable links over a few shared UDP sockets or UD queue pairs.
#pragma once

#include <memory>

#include "transports/datagram/carrier.h"
#include "transports/transport.h"

namespace dts::transport {

// With no `ud`, only UDP is offered.
std::unique_ptr<Transport> make_datagram_transport(std::unique_ptr<datagram::UdProvider> ud);

}  // namespace dts::transport
