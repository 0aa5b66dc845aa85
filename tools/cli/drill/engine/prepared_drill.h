// A drill that has passed every rail, and has broken nothing yet.
#pragma once

#include "tools/cli/drill/engine/own_load.h"
#include "tools/cli/drill/engine/target_processes.h"

namespace dts::drill {

struct PreparedDrill {
  static Result<PreparedDrill> prepare(const Scenario& scenario, const RunOptions& options,
                                       const std::atomic<bool>& stop);

  // Holds the processes while `ask` blocks, and then looks at them afresh.
  Result<> await_go(const std::function<bool()>& ask);

  std::unique_ptr<RunningLoad> load;  // Null with a live target. It outlives the crew's faults.
  std::optional<TargetProcesses> processes;
  std::string subject;
  std::vector<TargetConnection> connections;
};

// How long a standby may take to be ready, before its absence refuses or aborts a drill.
Duration standby_wait(const RunOptions& options);

}  // namespace dts::drill
