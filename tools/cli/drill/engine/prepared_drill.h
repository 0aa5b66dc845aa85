// The part of a drill before its first fault.
#pragma once

#include "tools/cli/drill/engine/own_load.h"
#include "tools/cli/drill/engine/target_processes.h"

namespace dts::drill {

// A drill that has passed every safety check and holds its target processes, but has broken nothing
// yet. run() or dry_run() owns it, on the drill's main thread.
struct PreparedDrill {
  static Result<PreparedDrill> prepare(const Scenario& scenario, const RunOptions& options,
                                       const std::atomic<bool>& stop);

  // Renews the processes' leases on another thread while `ask` blocks, and then lists their
  // connections again.
  Result<> await_go(const std::function<bool()>& ask);

  // Null with a live target. Declared before `processes`, so that the faults are undone while the
  // load still runs.
  std::unique_ptr<RunningLoad> load;
  std::optional<TargetProcesses> processes;
  std::string subject;
  std::vector<TargetConnection> connections;
};

// How long a standby may take to be ready, before its absence refuses or aborts a drill.
Duration standby_wait(const RunOptions& options);

}  // namespace dts::drill
