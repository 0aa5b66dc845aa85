// A snapshot of one connection.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/address.h"
#include "base/error.h"
#include "dts/config.h"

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
};

struct SwitchRecord {
  std::chrono::steady_clock::time_point at;  // When traffic flowed again.
  std::string from;
  std::string to;
  std::string reason;
};

struct ConnectionInfo {
  ConnectionState state = ConnectionState::kConnecting;
  Address local;  // The addresses over which the peers met. No switch changes them.
  Address peer;
  std::string path;    // The path that carries the traffic, or did last.
  std::string reason;  // Why it is that one.
  std::vector<PathInfo> paths;
  std::uint64_t switch_count = 0;
  std::vector<SwitchRecord> switches;  // The latest 64, oldest first.
  Error error;                         // Why it ended; kOk before then, and after a clean close.

  std::uint64_t operations = 0;    // Completed, receives aside.
  std::uint64_t direct_bytes = 0;  // Moved for this end with no software at the target.
  std::uint64_t framed_bytes = 0;  // Sent by this end as the payload of frames.
  // Failover needs both ends to poll, so this should stay far below the stall that you can accept.
  std::chrono::nanoseconds since_last_poll{};
};

}  // namespace dts
