#include "frontends/preload/shim/lifecycle.h"

#include <utility>

#include "frontends/preload/shim/borrow.h"
#include "frontends/preload/shim/deferred_work.h"
#include "frontends/preload/shim/descriptors.h"
#include "frontends/preload/shim/engine.h"
#include "frontends/preload/shim/epoll_set.h"
#include "frontends/preload/shim/io_thread.h"
#include "frontends/preload/shim/lines.h"
#include "frontends/preload/shim/polling.h"

namespace dts::preload {
namespace {

using Stage = Socket::Stage;

std::atomic<bool> exiting = false;
std::atomic<bool> may_write_after_exit = false;

// Returns whether another process still holds it.
bool stop_holding(Socket& socket) {
  ForkShared*& share = socket.state.share;
  const bool others = share != nullptr && --share->holders > 0;
  let_go(share);
  return others;
}

bool is_inherited(int fd) { return kernel::call(SYS_fcntl, fd, F_GETFD) == 0; }

// Returns false in a process that has no loans of its own to end.
bool begin_leaving() {
  if (is_own_call() || is_vfork_child()) return false;
  const ShimLock guard;
  bar_new_loans(true);
  return true;
}

void hand_back_everything() {
  await_clerk([] {
    if (!engine::running()) return true;
    io_thread::hand_back_all();
    deferred_work::run();
    return io_thread::is_idle();
  });
}

}  // namespace

Parting part_with(Socket& socket) {
  Socket::State& state = socket.state;
  const bool shared = stop_holding(socket);
  Upgrade* upgrade = std::exchange(state.upgrade, nullptr);
  Parting parting;
  state.stage = Stage::kClosed;
  socket.Member<InChores>::unlink();
  if (upgrade == nullptr) return parting;
  if (upgrade->lent()) {
    linger& lingers = upgrade->options.lingers;
    const bool abortive = lingers.l_onoff != 0 && lingers.l_linger == 0;
    TcpSocket kernel_socket = upgrade->through(socket.fd);
    if (lingers.l_onoff != 0 && !abortive) {
      // The wait is the program's. The engine's own close must not have one.
      if (!shared) parting = {upgrade->id, kernel::now() + std::chrono::seconds(lingers.l_linger)};
      lingers = {};
      if (!upgrade->stream->armed()) kernel_socket.arm(false);
    }
    upgrade->stream->close(shared     ? BorrowedStream::Closing::kShared
                           : abortive ? BorrowedStream::Closing::kAbortive
                                      : BorrowedStream::Closing::kLast,
                           kernel_socket);
  }
  io_thread::leave_deal(*upgrade);
  return parting;
}

void before_fork() {
  ShimLock::lock();
  ShareMaker maker;
  table::for_each<Socket>([&](Socket& socket) {
    Socket::State& state = socket.state;
    if (state.share == nullptr) state.share = maker.make();
    if (state.share != nullptr) {
      ++state.share->holders;
      if (state.stage == Stage::kBorrowed) io_thread::share_deal(*state.upgrade);
    } else if (state.stage < Stage::kBorrowed) {
      give_up(socket, "the shim ran out of memory at a fork", false);
    }
  });
}

void after_fork_in_parent() { ShimLock::unlock(); }

void after_fork_in_child() {
  ShimLock::forget_other_threads();
  note_own_process();
  engine::after_fork_in_child();
  deferred_work::drop_all();
  io_thread::forget_deals();
  forget_waiters();
  forget_polls();
  table::for_each<Socket>([](Socket& socket) {
    Socket::State& state = socket.state;
    state.upgrade = nullptr;
    state.waiters = nullptr;
    if (state.stage == Stage::kBorrowed) state.stage = Stage::kForeign;
    if (state.stage == Stage::kDiscovering || state.stage == Stage::kConnected)
      state.stage = Stage::kPlain;
    socket.gate &= ~Socket::kUsers;
  });
  table::for_each<Set>([](Set& set) {
    set.sleepers = 0;
    set.ready.clear();
  });
  ShimLock::unlock();
}

void before_spawn() {
  for (int fd = 0; fd < table::end && !is_own_call(); ++fd) {
    const Tracked* tracked = table::at(fd);
    if (tracked != nullptr && tracked->kind != Tracked::Kind::kHidden && is_inherited(fd)) {
      lose_sight_of(fd, "another program has inherited it");
    }
  }
}

void before_exec() {
  const bool leaving = begin_leaving();
  if (leaving) hand_back_everything();
  before_spawn();
  if (!leaving) return;
  const ShimLock guard;
  table::for_each<Socket>([](Socket& socket) {
    if (socket.state.share == nullptr) return;
    if (socket.state.stage == Stage::kForeign) {
      --socket.state.share->holders;
    } else if (!socket.state.barred) {
      stop_holding(socket);
      give_up(socket, "an exec failed", false);
    }
  });
}

void after_failed_exec() {
  if (is_own_call() || is_vfork_child()) return;
  const ShimLock guard;
  bar_new_loans(false);
  table::for_each<Socket>([](Socket& socket) {
    ForkShared* share = socket.state.share;
    if (share != nullptr && socket.state.stage == Stage::kForeign) ++share->holders;
  });
}

void before_daemon() {
  if (begin_leaving()) hand_back_everything();
}

void after_daemon(bool is_child) {
  const ShimLock guard;
  bar_new_loans(false);
  table::for_each<Socket>([&](Socket& socket) {
    if (is_child && socket.state.share != nullptr) --socket.state.share->holders;
  });
}

void on_cookie_stream() { may_write_after_exit = true; }

void before_exit() {
  if (table::end == 0 || !begin_leaving()) return;
  if (may_write_after_exit) hand_back_everything();
  this_thread.is_exiting = exiting = true;
  { const engine::LoadingBarred loaded; }
  {
    const ShimLock guard;
    table::for_each<Socket>([](Socket& socket) { part_with(socket); });
  }
  await_clerk([] { return !engine::running() || (io_thread::is_idle() && io_thread::retire()); });
  const ShimLock guard;
  print_lines();
}

void stay_if_exiting() {
  while (exiting && !this_thread.is_exiting) pause();
}

}  // namespace dts::preload
