// Numbers with their units, for people.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/time.h"

namespace dts::cli {

// "1 switch", "2 switches".
std::string counted(std::uint64_t count, std::string_view one, std::string_view many);

double in_seconds(Duration duration);

// To three digits or so: "16.2 ms", "2 min 5 s", "1.25 GB/s".
std::string duration_text(Duration duration);
std::string rate_text(double per_second, std::string_view unit = "B/s");

}  // namespace dts::cli
