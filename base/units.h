// Durations, sizes and counts as people write them, in files and on the command line.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

#include "dts/error.h"

namespace dts::config {

// Units may have any letter case, and a space before them. An error gives only the cause: the
// caller adds the place.

// "10ms", "10 ms", "1.5s", in ns, us, ms, s, min or h. Only zero may lack a unit.
Result<std::chrono::nanoseconds> parse_duration(std::string_view text);
// "4096", "64KiB", "64k", "1.5M", all in powers of 1024. "64KB" is refused as ambiguous.
Result<std::uint64_t> parse_size(std::string_view text);
Result<std::uint64_t> parse_count(std::string_view text);

// In the largest unit that loses nothing.
std::string format_duration(std::chrono::nanoseconds duration);
std::string format_size(std::uint64_t bytes);

}  // namespace dts::config
