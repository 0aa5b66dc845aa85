// The RoCEv2 transport: reliable connections through rdma_cm.
#pragma once

#include <memory>

#include "transports/transport.h"

namespace dts::transport {

// It opens no device and logs nothing. On a host with no RDMA, Transport::locate() gives the
// reason.
std::unique_ptr<Transport> make_roce_transport();

}  // namespace dts::transport
