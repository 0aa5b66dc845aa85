// Carries the datagram transport over UD queue pairs on a RoCE device.
#pragma once

#include <memory>

#include "transports/datagram/carrier.h"

namespace dts::transport {

// It opens no device, and starts no thread, until it is used.
std::unique_ptr<datagram::UdProvider> make_ud_provider();

}  // namespace dts::transport
