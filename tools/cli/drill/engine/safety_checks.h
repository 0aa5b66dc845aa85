// What a drill may do to which connections. None of this does any I/O.
#pragma once

#include "tools/cli/drill/engine/scenario.h"
#include "tools/cli/drill/engine/target_connections.h"

namespace dts::drill {

// Whether the fault is known to be on that path. A command that names no path may be on any.
bool affects(const Injection& injection, const control::PathView& path);
// The same, of the path that the connection is on.
bool affects(const Injection& injection, const TargetConnection& connection);

// Refuses a path that none of the connections has.
Result<> check_path_names(const Scenario& scenario,
                          const std::vector<TargetConnection>& connections);

// Refuses a fault that could leave a connection without a healthy path.
Result<> check_safe_to_inject(const Injection& injection,
                              const std::vector<TargetConnection>& connections);
// Whether every connection still has one, with the fault in place.
Result<> check_still_safe(const Injection& injection,
                          const std::vector<TargetConnection>& connections);

}  // namespace dts::drill
