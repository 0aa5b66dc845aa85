// Publishes the shim's sockets in its process's stats file.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "dts/admin/stats/socket.h"
#include "dts/error.h"

namespace dts::stats {

class StatsFile;

// Keeps one row of the stats file for each of the shim's sockets. The shim's engine owns it, and
// calls it from its own thread, which has a private descriptor table. Open it before any worker is
// made.
class SocketList {
 public:
  static Result<SocketList> open();

  // Replaces what was shown. Those that do not fit the stats file are left out.
  void show(std::vector<Socket> sockets);
  // Removes the stats file, since the process is about to end.
  static void retire();

 private:
  explicit SocketList(std::shared_ptr<StatsFile> stats_file) : stats_file_(std::move(stats_file)) {}

  std::shared_ptr<StatsFile> stats_file_;
  std::vector<std::uint32_t> rows_;
  std::vector<Socket> shown_;  // One for each row.
};

}  // namespace dts::stats
