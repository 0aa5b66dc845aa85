// Tracks which process owns each file in the run directory, and removes the files of dead ones.
//
// A process holds two locks on its stats file. The kernel drops them however the process ends, so a
// reused pid is never mistaken for the owner. The locks belong to the open file, not to the
// process, so a process may open and close its own stats file as any reader does.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "base/fd.h"
#include "dts/error.h"

namespace dts::stats {

std::string stats_file_name(pid_t pid);
std::string stats_file_path(const std::string& directory, pid_t pid);

// Makes this process's stats file, empty. Readers skip it until announce().
Result<Fd> claim_stats_file(const std::string& directory);
Result<> announce(const Fd& stats_file);
// Whether the file is still in its directory.
bool is_linked(const Fd& stats_file);
// Removes this process's stats file and sockets.
void retire_stats_file(const std::string& directory, const Fd& stats_file);

// For a reader that may change nothing: the pid in a stats file's name, or else 0; and whether the
// process of an open one lives.
pid_t pid_of_stats_file(std::string_view name);
bool is_announced(const Fd& stats_file);

// Removes the files of dead processes, and returns the live ones in order.
Result<std::vector<pid_t>> sweep(const std::string& directory);

}  // namespace dts::stats
