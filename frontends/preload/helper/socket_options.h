// Carries what a program has set on its socket over to the socket that replaces it.
#pragma once

#include "base/fd.h"

namespace dts::preload {

// Call it before `to` connects.
void copy_options(const Fd& from, const Fd& to);

// Undoes the program's settings on a socket that the helper now uses in its place.
void take_over_options(const Fd& network);

}  // namespace dts::preload
