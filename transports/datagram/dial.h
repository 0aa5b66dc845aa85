// The dialling end of the handshake.
#pragma once

#include <memory>

#include "transports/datagram/endpoint.h"

namespace dts::transport::datagram {

std::unique_ptr<Dial> start_dial(std::shared_ptr<Endpoint> endpoint, const Address& remote,
                                 ByteView request, DialCallback callback);

}  // namespace dts::transport::datagram
