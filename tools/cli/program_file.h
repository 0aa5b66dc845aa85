// What a program's file says about whether the socket shim can reach it.
#pragma once

#include <string>

namespace dts::cli {

// A phrase such as `"ls" is statically linked`. Empty if the shim can reach the program, or if its
// file cannot be read. `name` is looked up in PATH, and a script is judged by its interpreter.
std::string why_shim_cannot_reach(const std::string& name);

}  // namespace dts::cli
