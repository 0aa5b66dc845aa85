// The files that a drill reads and writes. A file that cannot serve throws dts::Exception.
#pragma once

#include <string>
#include <vector>

#include "tools/cli/command.h"
#include "tools/cli/drill/outcome.h"

namespace dts::drill {

std::string read_scenario(const std::string& path);

// Proves that --junit and --html can be written, and that they are not each other, the scenario or
// the config. It leaves them as they were.
void check_report_files(const cli::Arguments& arguments);
// Writes all that it can, and returns the errors.
std::vector<Error> write_report_files(const cli::Arguments& arguments, const Outcome& outcome);

}  // namespace dts::drill
