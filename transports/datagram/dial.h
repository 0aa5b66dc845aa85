// The dialling end of the handshake.
#pragma once

#include <memory>

#include "transports/datagram/station.h"

namespace dts::transport::datagram {

std::unique_ptr<Dial> start_dial(std::shared_ptr<Station> station, const Address& remote,
                                 ByteView ticket, DialCallback callback);

}  // namespace dts::transport::datagram
