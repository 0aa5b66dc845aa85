// The report for people.
#pragma once

#include <string>

#include "tools/cli/drill/outcome.h"

namespace dts::drill {

// One page that runs no script and loads nothing. It is well-formed XML too, and each <svg> in it
// is a complete picture.
std::string to_html(const Outcome& outcome);

}  // namespace dts::drill
