// A link over a connected socket whose preamble is over.
#pragma once

#include <memory>

#include "base/fd.h"
#include "dts/address.h"
#include "transports/link.h"
#include "transports/tcp/buffers.h"

namespace dts::transport::tcp {

// `remote` names the peer in errors.
Result<std::unique_ptr<Link>> make_link(BufferPool& pool, Fd socket, const Address& remote);

}  // namespace dts::transport::tcp
