// Accepts sockets, and bounds those that have yet to show a request.
#pragma once

#include <chrono>
#include <memory>

#include "base/fd.h"
#include "base/unproven.h"
#include "transports/tcp/buffers.h"
#include "transports/transport.h"

namespace dts::transport::tcp {

// Limits on the accepted sockets whose connect request has not arrived.
struct PendingLimits {
  // The limit is lower when the process has few descriptors. One socket more displaces the oldest,
  // once that has waited for `wait_min`.
  std::size_t count_max = 1024;
  Duration wait_max = std::chrono::seconds(10);
  Duration wait_min = kUnprovenWaitMin;
};

Result<std::unique_ptr<LinkListener>> make_listener(BufferPool& pool, Fd socket,
                                                    AcceptHandler& accept_handler,
                                                    const PendingLimits& limits = {});

}  // namespace dts::transport::tcp
