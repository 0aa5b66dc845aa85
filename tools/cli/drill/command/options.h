// From the command line to a run, here or on other hosts. Bad input throws.
#pragma once

#include "tools/cli/command.h"
#include "tools/cli/drill/engine/run.h"
#include "tools/cli/drill/fleet/fleet.h"

namespace dts::drill {

// The key under which a Request holds the scenario's text, beside the arguments.
inline constexpr char kScenarioText[] = "scenario-text";

Scenario scenario_from(const cli::Arguments& arguments, const std::string& text);
double time_scale_from(const cli::Arguments& arguments);
RunOptions options_from(const cli::Arguments& arguments);
// The result has no hosts if the drill is to run on this host.
Fleet fleet_from(const cli::Arguments& arguments, const Scenario& scenario,
                 const std::string& text);
// Refuses an option from a later release, because ignoring it might break more than the user meant.
cli::Arguments arguments_from(const Request& request);

}  // namespace dts::drill
