// The shim's thread: it moves messages between the loans and the engine, and keeps their time.
#pragma once

#include "frontends/preload/engine_api.h"
#include "frontends/preload/shim/socket.h"

namespace dts::preload::io_thread {

// The thread's body.
void serve(EngineApi* api);

// The rest are for the program's threads, and need the lock.

Upgrade* create_upgrade(Socket& socket, const Endpoints& ends);  // Null when there is no memory.
// Something about it has changed.
void notify(Upgrade& upgrade);
// The program has no more use for it. The clerk frees it, when any loan has ended.
void detach_upgrade(Upgrade& upgrade);
// Lets the other holders of a borrowed socket, if it has any, ask for it.
void share_upgrade(Upgrade& upgrade);

bool has_upgrade(UpgradeId id);
void hand_back_all();
// No loan is left, and the peers have heard the last of each.
bool is_idle();
// Has the board removed. Returns whether that is done.
bool remove_stats_file();
void forget_upgrades();  // In a forked child.

}  // namespace dts::preload::io_thread
