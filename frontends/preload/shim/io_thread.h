// The shim's I/O thread. It carries messages between the borrowed streams and the engine, runs the
// streams' timers, and owns every Upgrade.
#pragma once

#include "frontends/preload/engine_api.h"
#include "frontends/preload/shim/socket.h"

namespace dts::preload::io_thread {

// The thread's body. It never returns, unless `api` is null because the engine failed.
void serve(EngineApi* api);

// The rest are for the program's threads, and need the lock.

Upgrade* create_upgrade(Socket& socket, const Endpoints& ends);  // Null when there is no memory.
// Asks the I/O thread to look at an upgrade whose state has changed.
void notify(Upgrade& upgrade);
// Detaches an upgrade from its socket. The I/O thread frees it once its stream, if any, is over.
void detach_upgrade(Upgrade& upgrade);
// If other processes hold the borrowed socket, lets them ask for a hand-back.
void share_upgrade(Upgrade& upgrade);

bool has_upgrade(UpgradeId id);
void hand_back_all();
// Whether no socket is borrowed and the last messages have reached the peers.
bool is_idle();
// Asks the I/O thread to remove the stats file. Returns whether it has done so.
bool remove_stats_file();
void forget_upgrades();  // In a forked child.

}  // namespace dts::preload::io_thread
