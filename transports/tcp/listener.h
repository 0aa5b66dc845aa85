// Accepts sockets, and bounds those that have yet to show a ticket.
#pragma once

#include <chrono>
#include <memory>

#include "base/fd.h"
#include "transports/tcp/buffers.h"
#include "transports/transport.h"

namespace dts::transport::tcp {

struct StrangerLimits {
  std::size_t count_max = 1024;  // One more displaces the oldest.
  Duration wait_max = std::chrono::seconds(10);
};

Result<std::unique_ptr<Listener>> make_listener(Shared& shared, Fd socket, Gate& gate,
                                                const StrangerLimits& limits = {});

}  // namespace dts::transport::tcp
