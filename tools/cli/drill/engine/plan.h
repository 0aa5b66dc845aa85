// What a drill does and to which connections, for a person to read.
#pragma once

#include "tools/cli/drill/engine/scenario.h"
#include "tools/cli/drill/engine/target_connections.h"

namespace dts::drill {

enum class RunKind : std::uint8_t { kDry, kReal };

std::string plan_of(const Scenario& scenario, double time_scale, std::string_view subject,
                    const std::vector<TargetConnection>& connections, RunKind kind);

}  // namespace dts::drill
