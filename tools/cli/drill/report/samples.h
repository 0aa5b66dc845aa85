// Made-up outcomes for the tests.
#pragma once

#include <string>
#include <string_view>

#include "tools/cli/drill/outcome.h"

namespace dts::drill::samples {

// Markup, a terminal escape, controls, a change of direction, U+FFFF and three kinds of bad UTF-8.
inline constexpr std::string_view kHostile =
    "</text></svg><script>x</script>\"' onload=\"x\" &amp; ]]> {} \x1b[2J\r\n\x01\xc2\x9b"
    "\xe2\x80\xae\xe2\x80\xac\xef\xbf\xbf \xff \xc0\xaf \xed\xa0\x80 日本 \xe2\x82";

// `faults` blackholes, evenly spread. Each costs one switch away and one back.
HostOutcome host(std::string name, Duration length, int faults);

Outcome one_host(Duration length, int faults);
// The last four hosts fail, abort, prove nothing and never begin.
Outcome fleet(int hosts);
// Every text is `text`.
Outcome named(const std::string& text);

}  // namespace dts::drill::samples
