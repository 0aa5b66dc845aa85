// What a drill does and to which connections, for a person to read.
#pragma once

#include "tools/cli/drill/engine/roster.h"
#include "tools/cli/drill/engine/scenario.h"

namespace dts::drill {

enum class RunKind : std::uint8_t { kDry, kReal };

std::string plan_of(const Scenario& scenario, double time_scale, std::string_view subject,
                    const std::vector<Member>& members, RunKind kind);

}  // namespace dts::drill
