// The workers that applications have made and not destroyed, and what fork() and exit() do to them.
#pragma once

#include "dts/worker/worker_impl.h"

namespace dts::runtime::live_workers {

// In a forked child, a worker's gate has kInherited. When the process exits, it has kExiting, and
// the exiting thread delivers what the worker has reported sent.
void add(WorkerImpl& worker);
// Before the loop is destroyed.
void remove(WorkerImpl& worker);

// For a caller that finds kExiting. Another thread than the exiting one would meet errors that it
// may not survive, so it is held while the process ends. It returns if that takes long, since a
// library's destructor may be waiting for it.
void hold_unless_exiting_thread(CallGate& gate);

}  // namespace dts::runtime::live_workers
