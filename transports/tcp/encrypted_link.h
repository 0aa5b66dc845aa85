// Encryption for a TCP link.
#pragma once

#include <memory>

#include "transports/cipher.h"
#include "transports/link.h"
#include "transports/tcp/buffers.h"

namespace dts::transport::tcp {

// As TransportWorker::encrypt(), for a link from make_link().
void encrypt_link(BufferPool& pool, std::unique_ptr<Link>& link, const LinkSecrets& secrets);

}  // namespace dts::transport::tcp
