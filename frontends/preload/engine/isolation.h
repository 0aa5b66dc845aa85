// Keeps dts, which runs inside another's program here, away from what that program owns.
#pragma once

#include "frontends/preload/carrier.h"

namespace dts::preload {

// From now on the log goes to `host`, and threads and variables come from it.
void isolate(Host& host);

}  // namespace dts::preload
