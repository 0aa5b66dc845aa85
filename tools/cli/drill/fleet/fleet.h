// Leads a drill on several hosts, through the user's own ssh.
#pragma once

#include <atomic>
#include <functional>
#include <string>
#include <vector>

#include "tools/cli/drill/fleet/wire.h"
#include "tools/cli/drill/outcome.h"

namespace dts::drill {

// The hosts of a drill, how to reach them, and what to ask of each.
struct Fleet {
  std::vector<std::string> hosts;
  std::string ssh;         // A command line for the local shell.
  std::string remote_dts;  // The only text from the user that a remote shell parses.
  Request request;

  // Called with each host's plan, once all have passed their safety checks and before any fault.
  std::function<void(const std::string& host, const std::string& plan)> on_plan;
  std::function<void(const Outcome&)> on_progress;
};

// Refuses host names and a path that ssh or a shell could take for something else.
Result<> check(const Fleet& fleet);

// Fills in the hosts, the verdict and the reason of `outcome`. Fails only if a host refused or
// could not be reached while no fault had begun on any.
Result<Outcome> lead(const Fleet& fleet, Outcome outcome, const std::atomic<bool>& stop);

}  // namespace dts::drill
