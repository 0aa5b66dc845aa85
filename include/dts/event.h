// What a worker tells its application.
#pragma once

#include <cstddef>
#include <cstdint>

#include "dts/error.h"

namespace dts {

// Names a connection within its worker. Never 0 and never used twice.
enum class ConnectionId : std::uint64_t {};

struct Event {
  enum class Kind : std::uint8_t {
    kConnected,  // For an accepted connection this is the first event, and `id` is its listener.
    kDone,      // An operation other than a receive has completed: `id`, `status`, `size`, `value`.
    kMessage,   // A receive has completed: `id`, `status`, `size`.
    kNotice,    // A receive has taken a notice: `id`, `value`.
    kWritable,  // A post that found the connection full may now succeed.
    kPathChanged,  // Traffic flows again, after a switch or a suspension. Worker::info() says more.
    kSuspended,    // No path works, or the peer is silent. Operations wait.
    kClosed,       // The last event, after every operation's. `status` is kOk after a clean close.
  };

  Kind kind = Kind::kDone;
  Errc status = Errc::kOk;
  ConnectionId connection{};
  std::uint64_t id = 0;
  std::size_t size = 0;     // Bytes moved; with kTooSmall, the size of the waiting message.
  std::uint64_t value = 0;  // The word before an atomic, or the notice.
};

}  // namespace dts
