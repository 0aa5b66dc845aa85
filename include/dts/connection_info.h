// A snapshot of one connection.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "dts/address.h"
#include "dts/condition.h"
#include "dts/config.h"
#include "dts/error.h"

namespace dts {

enum class ConnectionState : std::uint8_t {
  kConnecting,
  kRunning,
  kSwitching,
  kSuspended,
  kClosed
};
enum class PathState : std::uint8_t { kDown, kStandby, kActive };

std::string_view to_string(ConnectionState state);
std::string_view to_string(PathState state);

struct PathInfo {
  std::string name;
  TransportKind transport = TransportKind::kTcp;
  PathState state = PathState::kDown;
  Error problem;                          // Why it is down.
  std::chrono::nanoseconds round_trip{};  // Smoothed; zero until measured.
  std::string details;  // What was chosen for it: for RoCE the device, GID, MTU and traffic class.
  bool is_striping = false;  // It carries large transfers together with other paths.
  double share = 0;          // From 0 to 1: of what this end has striped in about the last second.
  std::uint64_t striped_bytes = 0;  // All that this end has striped over it.
  // The payload that it has carried, both ways. What the peer stripes counts for the active path.
  std::uint64_t bytes = 0;
  std::string interface;  // The local one. It may be empty until the path has been up.
  bool is_encrypted = false;
  bool lacks_encryption = false;  // This end would encrypt it, but the peer does not.
  bool is_drained = false;        // By `dts drain`, on either host.
};

struct SwitchRecord {
  std::chrono::steady_clock::time_point at;  // When traffic flowed again.
  std::string from;
  std::string to;
  std::string reason;
  std::chrono::nanoseconds stall{};  // For how long nothing could move, while there was work.
};

struct ConnectionInfo {
  ConnectionState state = ConnectionState::kConnecting;
  Condition condition = Condition::kHealthy;
  bool is_protected = false;  // A standby is ready to take over.
  Address local;              // The addresses of the handshake. No switch changes them.
  Address peer;
  std::string path;    // The path that carries the traffic, or did last.
  std::string reason;  // Why it is that one.
  std::vector<PathInfo> paths;
  std::uint64_t switch_count = 0;
  std::vector<SwitchRecord> switches;  // The latest 64, oldest first.
  Error error;                         // Why it ended; kOk before then, and after a clean close.

  double bytes_per_s = 0;          // Goodput both ways, over about the last 100 ms.
  std::uint64_t operations = 0;    // Completed, receives aside.
  std::uint64_t direct_bytes = 0;  // Moved for this end one-sidedly, not as frames.
  std::uint64_t framed_bytes = 0;  // Sent by this end as the payload of frames.
  // Failover needs both ends to poll, so this should stay far below the stall that you can accept.
  std::chrono::nanoseconds since_last_poll{};
};

// An application's own choice of path: the name of the one to be on, or nothing to stay. It must
// not call its worker, revoke a region or throw. It runs on the thread that polls, and the snapshot
// is good only during the call.
using PathPolicy = std::function<std::optional<std::string>(const ConnectionInfo&)>;

}  // namespace dts
