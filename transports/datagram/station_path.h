// Gives a channel its station's carrier, a clock and a timer.
#pragma once

#include <memory>

#include "transports/datagram/station.h"

namespace dts::transport::datagram {

// `peer_bytes_max` is the largest packet that the peer says it takes.
// The accepting end gives its `welcome`, to be sent again if the dialler has missed it.
std::unique_ptr<Path> make_path(std::shared_ptr<Station> station, PathId id, const Address& peer,
                                std::unique_ptr<Destination> destination,
                                std::size_t peer_bytes_max, const Greeting::Bytes* welcome);

}  // namespace dts::transport::datagram
