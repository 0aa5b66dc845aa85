// Publishes the shim's sockets in its helper's stats file.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "dts/admin/stats/socket.h"
#include "dts/error.h"

namespace dts::stats {

class StatsFile;

// Keeps one row of the stats file for each of the shim's sockets. The shim's helper owns it.
class SocketList {
 public:
  // `program` is the process that the helper was started for.
  static Result<SocketList> open(pid_t program);

  // Replaces what was shown. Those that do not fit the stats file are left out.
  void show(std::vector<Socket> sockets);

 private:
  explicit SocketList(std::shared_ptr<StatsFile> stats_file) : stats_file_(std::move(stats_file)) {}

  std::shared_ptr<StatsFile> stats_file_;
  std::vector<std::uint32_t> rows_;
  std::vector<Socket> shown_;  // One for each row.
};

}  // namespace dts::stats
