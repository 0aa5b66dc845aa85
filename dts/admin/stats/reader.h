// Reads the stats files of this user's dts processes, or for root of everyone's. This works even if
// a process is stuck.
#pragma once

#include <unistd.h>

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/time.h"
#include "dts/admin/stats/socket.h"
#include "dts/admin/stats/totals.h"
#include "dts/admin/stats/user_totals.h"
#include "dts/connection_info.h"
#include "dts/error.h"

namespace dts::stats {

struct Process {
  pid_t pid = 0;
  std::string name;   // Of its program, with no directory.
  pid_t program = 0;  // If this is a helper of the socket shim, the process it was started for.
  uid_t user = geteuid();
  std::string directory{};  // Its run directory. Processes in two containers may have one pid.
};

// The live processes, in order of pid. This also removes the files of dead ones.
Result<std::vector<Process>> find_processes();

struct Connection {
  std::uint32_t worker = 0;
  std::uint64_t id = 0;
  TimePoint published_at;
  // Lacks `local`, `error`, the paths' details, the direct, framed and striped bytes, and older
  // switches.
  ConnectionInfo info;
  std::uint64_t bytes = 0;
  std::string pin;
  TimePoint pin_until = kNever;
  std::string fault;
  // Under the shim, a connection is listed once for each socket whose stream it carries, and
  // `info.peer` is that socket's.
  std::optional<Socket> socket;
};

// Its strings are whatever the process wrote, and need not be printable.
struct Snapshot {
  Process process;
  TimePoint at;
  Error problem;  // Why the stats file could not be read. The rest is then empty.
  Totals totals;
  KeyStatus keys;
  std::size_t workers = 0;
  std::vector<Connection> connections;  // By worker and id.
  std::vector<Socket> plain;            // The shim's sockets that are on plain TCP, by descriptor.
  // How many connections are not listed, because the stats file was full or their rows are damaged
  // or half written.
  std::uint64_t unlisted = 0;
};

// A snapshot of every live process in order of pid, or of `only` if it is live. For a program
// under the shim, `only` gives its helper. This also removes the files of dead processes.
Result<std::vector<Snapshot>> read_stats_files(std::optional<pid_t> only = std::nullopt);

// The totals in each run directory, by the directory's path.
Result<std::map<std::string, UserTotals>> read_user_totals();

}  // namespace dts::stats
