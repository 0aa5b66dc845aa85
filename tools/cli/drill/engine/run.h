// Runs a scenario on this host.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <functional>
#include <optional>
#include <string>

#include "dts/address.h"
#include "dts/config.h"
#include "dts/error.h"
#include "tools/cli/drill/engine/scenario.h"
#include "tools/cli/drill/outcome.h"

namespace dts::drill {

struct RunOptions {
  std::optional<Config> config;    // For the drill's own load; absent when the user gave none.
  std::vector<Address> addresses;  // Of a `dts serve`. With none, the load has a peer of its own.
  std::optional<pid_t> pid;        // Replaces the scenario's load or target.
  double time_scale = 1;           // Multiplies the scenario's bounds, for slow hosts.
  bool allow_interface_faults = false;
  bool allow_commands = false;

  // Called once by run(), before `on_ready`, with the plan. It may block too.
  std::function<void(const std::string&)> on_plan;
  // Called once, after the safety checks and before the first step. It may block for a long time.
  // Returning false cancels the drill.
  std::function<bool()> on_ready;
  // About ten times a second. It must not block.
  std::function<void(const HostOutcome&)> on_progress;
};

// This host's name, as reports show it.
std::string host_name();

// Describes what run() would do and to which connections, for a person to read. It makes the same
// safety checks, and breaks nothing. Setting `stop` cancels it.
Result<std::string> dry_run(const Scenario& scenario, const RunOptions& options,
                            const std::atomic<bool>& stop);

// Fails only if it was refused or could not begin, so that no fault was ever in place. Making
// `stop` true aborts the drill. Every fault has been undone when it returns.
Result<HostOutcome> run(const Scenario& scenario, const RunOptions& options,
                        const std::atomic<bool>& stop);

}  // namespace dts::drill
