// Serves many loads at once on one worker, within stated limits.
#pragma once

#include <atomic>
#include <functional>
#include <string>

#include "dts/worker.h"

namespace dts::load {

struct ServerOptions {
  Address address;
  bool busy_poll = false;
  std::size_t memory_bytes_max = std::size_t{2} << 30;  // For all loads' buffers together.
  std::size_t connections_max = 4096;

  std::function<void(const Address&)> on_listening;
  // A line about a client that was refused, lost or failed verification.
  std::function<void(const std::string&)> on_trouble;
};

// Returns once `stop` is true, which a signal handler or another thread may make it.
Result<> serve(const Context& context, const ServerOptions& options, const std::atomic<bool>& stop);

}  // namespace dts::load
