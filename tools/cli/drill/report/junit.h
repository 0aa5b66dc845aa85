// The report for a CI server.
#pragma once

#include <string>

#include "tools/cli/drill/outcome.h"

namespace dts::drill {

// A suite for each host, with a case for each step, for each check of the whole run, and for the
// verdict. A fail is a failure. Aborted and inconclusive are errors, because CI servers show a run
// with only skipped cases as green.
std::string to_junit(const Outcome& outcome);

}  // namespace dts::drill
