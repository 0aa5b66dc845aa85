// The files that a drill reads and writes.
#pragma once

#include <string>
#include <vector>

#include "tools/cli/command.h"
#include "tools/cli/drill/outcome.h"

namespace dts::drill {

// Throws dts::Exception if it cannot.
std::string read_scenario(const std::string& path);

// Throws cli::OutputError if --junit, --html or standard output can be seen to be unwritable, and
// dts::Exception if a report would replace another file of the drill. It changes nothing.
void check_report_files(const cli::Arguments& arguments);
// Writes all that it can, and returns the errors.
std::vector<Error> write_report_files(const cli::Arguments& arguments, const Outcome& outcome);

}  // namespace dts::drill
