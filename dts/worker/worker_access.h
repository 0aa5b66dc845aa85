// Worker calls that the blocking engine needs, and that are not part of the public API.
#pragma once

#include "base/time.h"
#include "dts/worker.h"

namespace dts::runtime {

struct WorkerAccess {
  // The connection ends within `limit`, as Linger says. The caller posts nothing after its close.
  static void linger(Worker& worker, ConnectionId connection, Duration limit, bool will_close);
  // As Linger::mark_awaited(), if the connection lingers.
  static void mark_linger_awaited(Worker& worker, ConnectionId connection);
};

}  // namespace dts::runtime
