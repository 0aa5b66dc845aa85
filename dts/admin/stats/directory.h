// The directories where this user's dts processes keep their counters and control sockets.
//
// Each is a real directory that only this user can enter. With DTS_RUN_DIR set, it is that one
// alone. Otherwise it is /dev/shm/dts-UID, or any /dev/shm/dts-UID.*, since another user can take
// the first name. /dev/shm is sticky, so no other user can remove or rename one that is ours.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <vector>

#include "dts/error.h"

namespace dts::stats {

// Not XDG_RUNTIME_DIR: a service and its operator's shell seldom agree on that.
inline constexpr char kSharedMemory[] = "/dev/shm/";
// Root's. It holds the host's drains, and the DTS_RUN_DIR of any service that root is to see.
inline constexpr char kHostRunDirectory[] = "/run/dts/";

std::string usual_directory_of(uid_t user);
// Whether commands cover every user's processes: this is root, and DTS_RUN_DIR is not set.
bool acts_for_host();

// The directory for a process that starts now, created if need be. A later call may give another.
Result<std::string> run_directory();
// Every directory that may hold a process's files. Processes that start together may each have
// created their own.
Result<std::vector<std::string>> run_directories();
bool is_run_directory(const std::string& path);

// The name, in its process's directory, of a worker's control socket.
inline std::string socket_name(pid_t pid, std::uint32_t worker) {
  return std::to_string(pid) + '.' + std::to_string(worker) + ".sock";
}

}  // namespace dts::stats
