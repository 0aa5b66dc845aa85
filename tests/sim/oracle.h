// Judges a history by the promises made to applications. It knows nothing of the protocol.
#pragma once

#include "tests/sim/coverage.h"
#include "tests/sim/history.h"

namespace dts::sim {

// Throws Violation. Every posted operation must have completed.
void judge(const History& history, Coverage& coverage);

}  // namespace dts::sim
