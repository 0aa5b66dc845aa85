// The paths and interfaces that are drained. Each is an empty file, which every worker looks for.
//
// Root's are in the host's run directory, and hold for every process. Another user's are in that
// user's run directory.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "dts/error.h"

namespace dts::stats {

// Those that hold for a process with this run directory, which may be empty.
Result<std::set<std::string>> read_drains(const std::string& run_directory);

// For the commands. `path` must be a valid name of a path.
Result<> begin_drain(const std::string& path);
// Returns whether this user had such a drain.
Result<bool> end_drain(const std::string& path);
// The run directories, of those that this user may look into, that have such a drain.
Result<std::vector<std::string>> find_drains(const std::string& path);

}  // namespace dts::stats
