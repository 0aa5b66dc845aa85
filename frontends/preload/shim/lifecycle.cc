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
  ForkShared*& fork_shared = socket.state.fork_shared;
  const bool others = fork_shared != nullptr && --fork_shared->holders > 0;
  drop_ref(fork_shared);
  return others;
}

bool is_inherited(int fd) { return kernel::call(SYS_fcntl, fd, F_GETFD) == 0; }

// Suspends borrowing. Returns false if the caller is the shim itself or a vfork() child, which must
// leave the process's borrowed sockets alone.
bool begin_teardown() {
  if (is_own_call() || is_vfork_child()) return false;
  const ShimLock guard;
  suspend_borrowing(true);
  return true;
}

void hand_back_everything() {
  await_io_thread([] {
    if (!engine::running()) return true;
    io_thread::hand_back_all();
    deferred_work::run();
    return io_thread::is_idle();
  });
}

}  // namespace

LingerWait on_last_close(Socket& socket) {
  Socket::State& state = socket.state;
  const bool shared = stop_holding(socket);
  Upgrade* upgrade = std::exchange(state.upgrade, nullptr);
  LingerWait linger_wait;
  state.stage = Stage::kClosed;
  socket.ListHook<InDeferredWork>::unlink();
  if (upgrade == nullptr) return linger_wait;
  if (upgrade->is_borrowed()) {
    linger& lingers = upgrade->options.lingers;
    const bool abortive = lingers.l_onoff != 0 && lingers.l_linger == 0;
    TcpSocket kernel_socket = upgrade->tcp_socket(socket.fd);
    if (lingers.l_onoff != 0 && !abortive) {
      // The program's close() does the lingering. The I/O thread's later close() must not block.
      if (!shared)
        linger_wait = {upgrade->id, kernel::now() + std::chrono::seconds(lingers.l_linger)};
      lingers = {};
      if (!upgrade->stream->resets_on_close()) kernel_socket.set_reset_on_close(false);
    }
    upgrade->stream->close(shared     ? BorrowedStream::Closing::kShared
                           : abortive ? BorrowedStream::Closing::kAbortive
                                      : BorrowedStream::Closing::kLast,
                           kernel_socket);
  }
  io_thread::detach_upgrade(*upgrade);
  return linger_wait;
}

void before_fork() {
  ShimLock::lock();
  ForkSharedAllocator allocator;
  table::for_each<Socket>([&](Socket& socket) {
    Socket::State& state = socket.state;
    if (state.fork_shared == nullptr) state.fork_shared = allocator.make();
    if (state.fork_shared != nullptr) {
      ++state.fork_shared->holders;
      if (state.stage == Stage::kBorrowed) io_thread::share_upgrade(*state.upgrade);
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
  io_thread::forget_upgrades();
  forget_waiters();
  forget_polls();
  table::for_each<Socket>([](Socket& socket) {
    Socket::State& state = socket.state;
    state.upgrade = nullptr;
    state.waiters = nullptr;
    if (state.stage == Stage::kBorrowed) state.stage = Stage::kForeign;
    if (state.stage == Stage::kDiscovering || state.stage == Stage::kConnected)
      state.stage = Stage::kPlain;
    socket.call_state &= ~Socket::kUsers;
  });
  table::for_each<EpollSet>([](EpollSet& set) {
    set.sleepers = 0;
    set.ready.clear();
  });
  ShimLock::unlock();
}

void before_spawn() {
  for (int fd = 0; fd < table::end && !is_own_call(); ++fd) {
    const Tracked* tracked = table::at(fd);
    if (tracked != nullptr && tracked->kind != Tracked::Kind::kInternal && is_inherited(fd)) {
      hand_back_for_good(fd, "another program has inherited it");
    }
  }
}

void before_exec() {
  const bool tearing_down = begin_teardown();
  if (tearing_down) hand_back_everything();
  before_spawn();
  if (!tearing_down) return;
  const ShimLock guard;
  table::for_each<Socket>([](Socket& socket) {
    if (socket.state.fork_shared == nullptr) return;
    if (socket.state.stage == Stage::kForeign) {
      --socket.state.fork_shared->holders;
    } else if (!socket.state.kernel_only) {
      stop_holding(socket);
      give_up(socket, "an exec failed", false);
    }
  });
}

void after_failed_exec() {
  if (is_own_call() || is_vfork_child()) return;
  const ShimLock guard;
  suspend_borrowing(false);
  table::for_each<Socket>([](Socket& socket) {
    ForkShared* fork_shared = socket.state.fork_shared;
    if (fork_shared != nullptr && socket.state.stage == Stage::kForeign) ++fork_shared->holders;
  });
}

void before_daemon() {
  if (begin_teardown()) hand_back_everything();
}

void after_daemon(bool is_child) {
  const ShimLock guard;
  suspend_borrowing(false);
  table::for_each<Socket>([&](Socket& socket) {
    if (is_child && socket.state.fork_shared != nullptr) --socket.state.fork_shared->holders;
  });
}

void on_cookie_stream() { may_write_after_exit = true; }

void before_exit() {
  if (table::end == 0 || !begin_teardown()) return;
  if (may_write_after_exit) hand_back_everything();
  this_thread.is_exiting = exiting = true;
  { const engine::LoadingLock loading_lock; }
  {
    const ShimLock guard;
    table::for_each<Socket>([](Socket& socket) { on_last_close(socket); });
  }
  await_io_thread([] {
    return !engine::running() || (io_thread::is_idle() && io_thread::remove_stats_file());
  });
  const ShimLock guard;
  print_lines();
}

void block_if_exiting() {
  while (exiting && !this_thread.is_exiting) pause();
}

}  // namespace dts::preload
