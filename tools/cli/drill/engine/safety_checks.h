// The checks that keep a drill from breaking a connection's last healthy path. They do no I/O.
#pragma once

#include "tools/cli/drill/engine/scenario.h"
#include "tools/cli/drill/engine/target_connections.h"

namespace dts::drill {

// Whether the fault affects that path. A command that names no path is taken to affect them all.
bool affects(const Injection& injection, const control::PathView& path);
// Whether the fault affects the path that the connection is on.
bool affects(const Injection& injection, const TargetConnection& connection);

// Refuses a path that none of the connections has.
Result<> check_path_names(const Scenario& scenario,
                          const std::vector<TargetConnection>& connections);

// Refuses a fault that could leave a connection without a healthy path.
Result<> check_safe_to_inject(const Injection& injection,
                              const std::vector<TargetConnection>& connections);
// Whether every connection still has a healthy path, now that the fault is in place.
Result<> check_still_safe(const Injection& injection,
                          const std::vector<TargetConnection>& connections);

}  // namespace dts::drill
