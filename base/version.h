// The version of dts. The command, the library's file name and the packages all take it from here.
#pragma once

#include <string_view>

namespace dts {

inline constexpr std::string_view kVersion = "0.2.0";

}  // namespace dts
