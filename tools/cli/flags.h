// Turns a command's words into its arguments, and its declaration into help.
#pragma once

#include "tools/cli/command.h"

namespace dts::cli {

// Every command also takes --config and --help. Throws UsageError.
Arguments parse_flags(const Command& command, std::vector<std::string> words);
std::string help_for(const Command& command);

}  // namespace dts::cli
