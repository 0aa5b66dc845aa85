// Keeps dts away from the standard error, the environment and the exit handlers of the program into
// which it has been loaded.
#pragma once

#include "frontends/preload/engine_api.h"

namespace dts::preload {

// From now on `shim` takes the log, supplies environment variables, and marks each new thread.
void isolate(ShimApi& shim);

}  // namespace dts::preload
