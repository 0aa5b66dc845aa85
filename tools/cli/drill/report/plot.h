// Draws one host's run.
#pragma once

#include <string>

#include "tools/cli/drill/outcome.h"

namespace dts::drill::report {

// Labels are placed for one width, so a phone gets a drawing of its own.
enum class PlotWidth { kWide, kNarrow };

// An <svg> with its own styles and background. Its opening and closing tags start their lines.
std::string plot(const HostOutcome& host, PlotWidth width);

}  // namespace dts::drill::report
