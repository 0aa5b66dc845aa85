// The summary for a terminal.
#pragma once

#include <string>

#include "tools/cli/drill/outcome.h"

namespace dts::drill {

// Whole lines, with the verdict last. Among several hosts, one that passed gets a single line.
std::string to_text(const Outcome& outcome, bool colour);

}  // namespace dts::drill
