// A name lookup that can time out or be interrupted, which the system's resolver cannot.
#pragma once

#include <string_view>
#include <vector>

#include "frontends/blocking/engine_state.h"

namespace dts::blocking {

// A lookup that is given up runs to its end on a thread of its own.
Result<std::vector<Address>> resolve_by(EngineState& engine, std::string_view text,
                                        TimePoint deadline);

}  // namespace dts::blocking
