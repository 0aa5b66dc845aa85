// What the core needs from around it, apart from paths.
#pragma once

#include <cstdint>
#include <vector>

#include "dts/event.h"
#include "transports/memory.h"

namespace dts::core {

class Regions {
 public:
  // Null unless the region is live and the token is its own. The memory may be touched until the
  // worker's present poll or post returns, and no longer.
  virtual const transport::Memory* find(std::uint64_t region, std::uint64_t token) = 0;

 protected:
  ~Regions() = default;
};

// Appends one connection's events to its worker's queue.
class Events {
 public:
  Events(std::vector<Event>& queue, ConnectionId connection)
      : queue_(&queue), connection_(connection) {}

  void emit(Event::Kind kind, Errc status = Errc::kOk, std::uint64_t id = 0, std::size_t size = 0,
            std::uint64_t value = 0) const {
    queue_->push_back({kind, status, connection_, id, size, value});
  }

 private:
  std::vector<Event>* queue_;
  ConnectionId connection_;
};

}  // namespace dts::core
