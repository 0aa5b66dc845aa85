// The workers that applications have made and not destroyed, and what fork() and exit() do to them.
#pragma once

#include "dts/runtime/loop.h"

namespace dts::runtime::live_workers {

// In a forked child, a worker's gate has kInherited. When the process exits, it has kExiting, and
// the exiting thread delivers what the worker has reported sent.
void add(Loop& loop);
// Before the loop is destroyed, by a caller that is inside its gate.
void remove(Loop& loop);

// For a caller that finds kExiting. Only the exiting thread returns: any other would meet errors
// that it may not survive, in a process that is about to end anyway.
void stop_unless_exiting_thread(CallGate& gate);

}  // namespace dts::runtime::live_workers
