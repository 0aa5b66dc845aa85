// Where the helper may make no network namespace, a local socket has aliases on loopback instead of
// its connection's true addresses. The wrappers in aliases.cc show the program the true ones.
#pragma once

#include "frontends/preload/control.h"

namespace dts::preload {

// Keeps the true addresses that came with a local socket. The process may later be unable to ask.
void remember_addresses(const control::Reply& reply);

}  // namespace dts::preload
