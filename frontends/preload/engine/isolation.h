// Keeps dts, which runs inside another's program here, away from what that program owns.
#pragma once

#include "frontends/preload/engine_api.h"

namespace dts::preload {

// From now on the log goes to `host`, and threads and variables come from it.
void isolate(ShimApi& shim);

}  // namespace dts::preload
