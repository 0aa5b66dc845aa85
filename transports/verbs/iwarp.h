// The iWARP transport: reliable connections through rdma_cm, on SoftiWARP or an iWARP NIC.
#pragma once

#include <memory>

#include "transports/transport.h"

namespace dts::transport {

// It opens no device and logs nothing. On a host with no RDMA, Transport::locate() gives the
// reason.
std::unique_ptr<Transport> make_iwarp_transport();

// For a context that may use both. They share out the slots of Memory::keys, and a region that is
// attached to both is registered once with each device.
struct VerbsTransports {
  std::unique_ptr<Transport> roce;
  std::unique_ptr<Transport> iwarp;
};
VerbsTransports make_verbs_transports();

}  // namespace dts::transport
