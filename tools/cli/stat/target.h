// The process that a command line names.
#pragma once

#include <sys/stat.h>

#include <algorithm>
#include <limits>
#include <utility>

#include "dts/admin/stats/reader.h"
#include "tools/cli/command.h"

namespace dts::cli::stat {

inline pid_t pid_operand(const Arguments& arguments) {
  return static_cast<pid_t>(arguments.count("PID", 1, std::numeric_limits<pid_t>::max()));
}

// Throws dts::Exception unless the process is running and its stats file can be read.
inline stats::Snapshot read_process(pid_t pid) {
  std::vector<stats::Snapshot> snapshots = stats::read_stats_files(pid).value();
  const std::string name = "process " + std::to_string(pid);
  if (snapshots.empty()) {
    throw Exception({Errc::kPeerLost,
                     name + " is not a running dts process of this user; `dts stat` lists them"});
  }
  // Any user can give a file that name, and a container's processes have pids of their own.
  if (snapshots.size() > 1) {
    struct stat status {};
    ::stat(("/proc/" + std::to_string(pid)).c_str(), &status);
    std::ranges::stable_partition(
        snapshots, [&](const stats::Snapshot& each) { return each.process.user == status.st_uid; });
  }
  const Error& problem = snapshots.front().problem;
  if (problem.code != Errc::kOk) throw Exception({problem.code, name + ": " + problem.message});
  return std::move(snapshots.front());
}

}  // namespace dts::cli::stat
