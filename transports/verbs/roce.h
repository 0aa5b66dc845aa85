// The RoCEv2 transport: reliable connections through rdma_cm.
#pragma once

#include <memory>

#include "transports/transport.h"

namespace dts::transport {

// Cheap and silent, also on a host with no RDMA: Transport::locate() then gives the reason.
std::unique_ptr<Transport> make_roce_transport();

}  // namespace dts::transport
