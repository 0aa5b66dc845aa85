#include "frontends/preload/shim/deferred_work.h"

#include "frontends/preload/shim/borrow.h"
#include "frontends/preload/shim/lines.h"

namespace dts::preload::deferred_work {
namespace {

List<Socket, InDeferredWork>& sockets() { return singleton<List<Socket, InDeferredWork>>(); }

}  // namespace

constinit std::atomic<bool> any = false;

void add(Socket& socket) {
  if (!socket.ListHook<InDeferredWork>::is_linked()) sockets().push_back(socket);
  announce();
}

void run() {
  if (!pending() || is_vfork_child()) return;
  any.store(false, std::memory_order_relaxed);
  while (!sockets().empty()) {
    Socket& socket = sockets().front();
    sockets().pop_front();
    if (socket.state.stage == Socket::Stage::kConnected) try_to_borrow(socket, 0);
    sync_with_stream(socket);
  }
  print_lines();
}

void drop_all() {
  sockets().clear();
  drop_lines();
}

}  // namespace dts::preload::deferred_work
