// The workers that applications have made and not destroyed, and what fork() and exit() do to them.
#pragma once

#include "dts/worker/worker_impl.h"

namespace dts::runtime::live_workers {

// Registers a worker. In a forked child, its gate then has kInherited. When the process exits, its
// gate has kExiting, and the exiting thread delivers the sends that the worker has reported as
// complete. Any thread may call.
void add(WorkerImpl& worker);
// Call it before the worker is destroyed.
void remove(WorkerImpl& worker);

// For a caller that has found kExiting and left the gate. Any thread but the exiting one is blocked
// here while the process ends, because its calls would fail with errors that the application may
// not survive. The call returns if the exit takes long, since a library's destructor may be waiting
// for this thread.
void hold_unless_exiting_thread();

}  // namespace dts::runtime::live_workers
