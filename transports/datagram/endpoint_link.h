// Gives a DatagramLink its endpoint's carrier, a clock and a timer.
#pragma once

#include <memory>

#include "transports/datagram/endpoint.h"

namespace dts::transport::datagram {

// `peer_bytes_max` is the largest packet that the peer says it takes.
// The accepting end gives its `welcome`, to be sent again if the dialler has missed it.
std::unique_ptr<Link> make_link(std::shared_ptr<Endpoint> endpoint, LinkId id, const Address& peer,
                                std::unique_ptr<Destination> destination,
                                std::size_t peer_bytes_max, const HandshakePacket::Bytes* welcome);
// As TransportWorker::encrypt(), for a link from make_link().
void encrypt_link(Link& link, const LinkSecrets& secrets);

}  // namespace dts::transport::datagram
