// Finds the files that were installed with the command.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace dts::cli {

std::filesystem::path own_program();

// Beside the command, in an installation's library directory, or in the build tree.
std::optional<std::string> find_shim();
std::optional<std::string> find_provider();
// For a message: where those two look.
std::string places_searched();

}  // namespace dts::cli
