// What the core needs from around it, apart from links.
#pragma once

#include <cstdint>

#include "dts/core/event_queue.h"
#include "transports/memory.h"

namespace dts::core {

// Finds the local regions that a peer names. The worker implements it, and only its thread calls
// it.
class RegionLookup {
 public:
  // Null unless the region is live and the token is its own. The memory may be touched until the
  // worker's present poll or post returns, and no longer.
  virtual const transport::Memory* find(std::uint64_t region, std::uint64_t token) = 0;
  // The connection's peer has been given a key to a region that find() has just returned. Tell
  // Session::on_revoked() when that region is revoked.
  virtual void on_key_given(std::uint64_t /*region*/, ConnectionId /*connection*/) {}

 protected:
  ~RegionLookup() = default;
};

// Appends one connection's events to its worker's queue.
class EventWriter {
 public:
  EventWriter(EventQueue& queue, ConnectionId connection)
      : queue_(&queue), connection_(connection) {}

  void emit(Event::Kind kind, Errc status = Errc::kOk, std::uint64_t id = 0, std::size_t size = 0,
            std::uint64_t value = 0) const {
    *queue_->room_for(1) = {kind, status, connection_, id, size, value};
    queue_->push_filled(1);
  }
  EventQueue& queue() const { return *queue_; }
  ConnectionId connection() const { return connection_; }

 private:
  EventQueue* queue_;
  ConnectionId connection_;
};

}  // namespace dts::core
