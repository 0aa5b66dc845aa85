// A link over a connected socket whose preamble is over.
#pragma once

#include <memory>

#include "base/fd.h"
#include "dts/address.h"
#include "transports/link.h"
#include "transports/tcp/buffers.h"

namespace dts::transport::tcp {

class StreamLink : public Link {
 public:
  // Whether the next send() will succeed. If not, on_writable() follows as after a refusal.
  virtual bool takes_frame() = 0;
};

// The link is a StreamLink. `remote` names the peer in errors.
Result<std::unique_ptr<Link>> make_link(BufferPool& pool, Fd socket, const Address& remote);

}  // namespace dts::transport::tcp
