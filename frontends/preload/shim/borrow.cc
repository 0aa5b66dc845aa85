#include "frontends/preload/shim/borrow.h"

#include <sys/mman.h>

#include <cstring>
#include <utility>

#include "frontends/preload/shim/deferred_work.h"
#include "frontends/preload/shim/engine.h"
#include "frontends/preload/shim/environment.h"
#include "frontends/preload/shim/epoll_set.h"
#include "frontends/preload/shim/fork_shared.h"
#include "frontends/preload/shim/io_thread.h"
#include "frontends/preload/shim/lifecycle.h"
#include "frontends/preload/shim/polling.h"

namespace dts::preload {
namespace {

using Stage = Socket::Stage;

constexpr unsigned kTriesMax = 10'000;
// Each failed upgrade quadruples the traffic before the next one.
constexpr unsigned kFailuresMax = 8;
constexpr std::int64_t kRetryTrafficMin = std::int64_t{256} << 10;
constexpr const char* kShared = "another process holds the socket too";

int suspensions = 0;

void set_has_work(Socket& socket, bool prepare_call) {
  prepare_call ? socket.call_state.fetch_or(Socket::kHasWork)
               : socket.call_state.fetch_and(~Socket::kHasWork);
}

void start_upgrade(Socket& socket) {
  Socket::State& state = socket.state;
  if (const char* problem = engine::problem()) {
    engine::mention_problem();
    return give_up(socket, problem, false);
  }
  const auto ends = endpoints_of(socket.fd, state.connected_here);
  if (!ends) {
    // A connect() that is still under way does not count as a failure.
    if (socket.read + socket.written != 0)
      give_up(socket, "it is not a connected TCP socket", false);
    return;
  }
  state.peer = ends->peer;
  if (is_shared(socket)) return give_up(socket, kShared, true);
  state.upgrade = io_thread::create_upgrade(socket, *ends);
  if (state.upgrade == nullptr) return give_up(socket, "the shim is out of memory", true);
  state.stage = Stage::kDiscovering;
  state.reason = "looking for the peer's shim";
  socket.traffic_due = INT64_MAX;
  set_has_work(socket, environment.wait != Duration::zero());
}

// Why the socket can never be borrowed, or null. No thread may be in a system call on it.
const char* inspect(Socket& socket, const Offsets& offsets) {
  const auto ends = endpoints_of(socket.fd, socket.state.connected_here);
  const Endpoints& original = socket.state.upgrade->ends;
  if (!ends || std::memcmp(&ends->local, &original.local, sizeof(original.local)) != 0 ||
      offsets.read != socket.read || offsets.written != socket.written) {
    return "some of its bytes have passed the shim by";
  }
  return needs_kernel(socket.fd) ? "it has an option that only the kernel can serve" : nullptr;
}

bool begin_borrowing(Socket& socket, const Offsets& offsets) {
  Upgrade& upgrade = *socket.state.upgrade;
  if (upgrade.memory == nullptr) {
    upgrade.memory = static_cast<std::byte*>(heap::allocate(BorrowedStream::kMemoryBytes));
    if (upgrade.memory == nullptr) return false;
    kernel::call(SYS_madvise, upgrade.memory, BorrowedStream::kMemoryBytes, MADV_DONTFORK);
  }
  if (!engine::pass_fd(socket.fd, &upgrade.engine_fd)) return false;
  kernel::get_option(socket.fd, SOL_SOCKET, SO_LINGER, upgrade.options.lingers);
  kernel::get_option(socket.fd, SOL_SOCKET, SO_KEEPALIVE, upgrade.options.keeps_alive);
  upgrade.options.read_blocking_mode(socket.fd);
  upgrade.stream.emplace(
      upgrade.memory, offsets.read, offsets.written,
      BorrowedStream::Limits{engine::settings.unread_max, engine::settings.hand_back_max});
  socket.state.stage = Stage::kBorrowed;
  socket.state.was_borrowed = true;
  socket.state.reason = "waiting for the peer's program to make a call";
  io_thread::share_upgrade(upgrade);
  io_thread::notify(upgrade);
  mute_entries(socket);
  wake_waiters(socket);
  return true;
}

const char* describe_end(const BorrowedStream& stream) {
  switch (stream.outcome()) {
    case BorrowedStream::Outcome::kHandedBack:
      return "it was handed back, for the peer or for another process";
    case BorrowedStream::Outcome::kUnread:
      return "the program left its bytes unread for preload.unread_max";
    case BorrowedStream::Outcome::kConnectionLost:
      return "its dts connection ended";
    case BorrowedStream::Outcome::kPeerReset:
      return "the peer has reset it";
    case BorrowedStream::Outcome::kReset:
      break;
  }
  return stream.reset_cause();
}

void return_to_kernel(Socket& socket) {
  restore_entries(socket);
  socket.state.stage = Stage::kPlain;
  socket.call_state.fetch_and(Socket::kUsers);
  wake_waiters(socket);
}

void end_borrowing(Socket& socket) {
  Socket::State& state = socket.state;
  Upgrade& upgrade = *state.upgrade;
  const BorrowedStream& stream = *upgrade.stream;
  socket.read = stream.kernel_read();
  socket.written = stream.kernel_written();
  const bool broken = stream.outcome() >= BorrowedStream::Outcome::kPeerReset;
  const bool useful = stream.moved();
  const char* reason = state.kernel_only ? state.reason : describe_end(stream);
  if (upgrade.options.keeps_alive != 0) kernel::set_option(socket.fd, SOL_SOCKET, SO_KEEPALIVE, 1);
  if (stream.resets_on_close() && (kernel::poll_now(socket.fd) & POLLHUP) != 0)
    upgrade.tcp_socket(socket.fd).set_reset_on_close(false);
  // Without the shim, the peer's FIN would have come before its reset, and the program would read
  // an end of file. So clear the pending error.
  if (int ignored = 0;
      stream.outcome() == BorrowedStream::Outcome::kPeerReset && stream.read_to_end()) {
    kernel::get_option(socket.fd, SOL_SOCKET, SO_ERROR, ignored);
  }
  return_to_kernel(socket);
  give_up(socket, reason, !broken);
  if (useful && !state.kernel_only) {
    state.failures = 0;
    socket.traffic_due = environment.traffic_min;
  }
}

// Asks the ancestor that has borrowed the socket to hand it back, and waits. If the ancestor dies
// or never answers, bytes may be missing, so the connection is reset.
void take_from_ancestor(Socket& socket) {
  const TimePoint deadline = after(kernel::now(), 2 * engine::settings.hand_back_max);
  await([&] {
    if (socket.state.stage != Stage::kForeign) return true;
    ForkShared* fork_shared = socket.state.fork_shared;
    auto use = ForkShared::Use::kBorrowed;
    if (fork_shared != nullptr)
      fork_shared->use.compare_exchange_strong(use, ForkShared::Use::kWanted);
    if (use != ForkShared::Use::kPlain) {
      if (fork_shared != nullptr && engine::ancestor_lives() && kernel::now() < deadline)
        return false;
      if (fork_shared == nullptr || fork_shared->use != ForkShared::Use::kPlain)
        TcpSocket(socket.fd, false, {}).reset();
    }
    if (is_vfork_child()) return true;
    return_to_kernel(socket);
    give_up(socket, engine::problem(), false);
    return true;
  });
}

// Implements DTS_PRELOAD_WAIT, for tests whose connections would otherwise be over before the two
// shims had found each other.
void wait_until_borrowed(Socket& socket) {
  await([&] {
    deferred_work::run();
    if (socket.state.stage == Stage::kConnected) try_to_borrow(socket, 1);
    Upgrade* upgrade = socket.state.upgrade;
    if (upgrade == nullptr ||
        (upgrade->stream && (!upgrade->is_borrowed() || upgrade->stream->moved())))
      return true;
    if (upgrade->wait_until == TimePoint()) upgrade->wait_until = kernel::now() + environment.wait;
    return kernel::now() >= upgrade->wait_until;
  });
}

}  // namespace

bool is_shared(const Socket& socket) {
  return socket.state.fork_shared != nullptr && socket.state.fork_shared->holders > 1;
}

void begin_counting(Socket& socket) {
  socket.state.stage = Stage::kPlain;
  if (socket.state.kernel_only) return;
  socket.state.reason = "it has carried too little so far";
  socket.traffic_due.store(environment.traffic_min, std::memory_order_relaxed);
  if (environment.traffic_min == 0) set_has_work(socket, true);
}

void prepare_call(Socket& socket, bool may_wait) {
  Stage stage{};
  bool due = false;
  {
    const ShimLock guard;
    stage = socket.state.stage;
    if (stage == Stage::kBorrowed && environment.wait == Duration::zero()) return;
    due = stage == Stage::kPlain && !socket.state.kernel_only && socket.traffic_due <= 0;
    if (!due && stage <= Stage::kPlain) set_has_work(socket, false);
  }
  if (stage == Stage::kClosed && socket.diverted()) return block_if_exiting();
  if (stage == Stage::kForeign) return take_from_ancestor(socket);
  if (stage != Stage::kBorrowed && is_vfork_child()) return;
  if (due && !engine::start(io_thread::serve)) return;
  {
    const ShimLock guard;
    if (due && socket.state.stage == Stage::kPlain && suspensions == 0) start_upgrade(socket);
    if (socket.state.stage == Stage::kConnected) try_to_borrow(socket, 1);
  }
  if (may_wait && environment.wait != Duration::zero()) wait_until_borrowed(socket);
}

void hand_back(Socket& socket, const char* reason) {
  bool foreign = false;
  const bool finished = await_io_thread([&] {
    Socket::State& state = socket.state;
    if (state.stage == Stage::kClosed) return true;
    if (reason != nullptr && !std::exchange(state.kernel_only, true)) state.reason = reason;
    foreign = state.stage == Stage::kForeign;
    if (state.stage != Stage::kBorrowed) {
      if (!foreign && (state.kernel_only || state.upgrade != nullptr))
        give_up(socket, state.reason, true);
      return true;
    }
    state.upgrade->stream->request_hand_back();
    io_thread::notify(*state.upgrade);
    if (!is_vfork_child()) sync_with_stream(socket);
    return state.upgrade == nullptr || !state.upgrade->is_borrowed();
  });
  if (!finished) TcpSocket(socket.fd, false, {}).reset();
  if (foreign) take_from_ancestor(socket);
  if (!foreign && socket.diverted()) block_if_exiting();
}

void enter_and_prepare(Socket& socket, bool may_wait) {
  socket.enter();
  prepare_call(socket, may_wait);
  socket.leave();
}

void keep_in_kernel(Socket& socket, const char* reason) {
  socket.enter();
  hand_back(socket, reason);
  socket.leave();
}

void try_to_borrow(Socket& socket, unsigned users, const EpollEntry* rearmed) {
  Upgrade& upgrade = *socket.state.upgrade;
  if (suspensions != 0) return;
  if (is_shared(socket)) return give_up(socket, kShared, true);
  if (const char* problem = engine::problem()) return give_up(socket, problem, false);
  socket.state.reason = "a thread is always waiting for it in the kernel";
  if (++upgrade.tries > kTriesMax) return give_up(socket, socket.state.reason, true);
  std::uint32_t alone = Socket::kHasWork | users;
  if (!can_mute(socket, rearmed) ||
      !socket.call_state.compare_exchange_strong(alone, Socket::kDiverted | users)) {
    return;
  }
  // From here on, a call that begins waits for the lock.
  const char* obstacle = nullptr;
  if (!any_oversized_poll()) {
    const auto offsets = offsets_of(socket.fd, socket.state.connected_here);
    obstacle = offsets ? inspect(socket, *offsets) : "it was closing when the two ends met";
    if (obstacle == nullptr && begin_borrowing(socket, *offsets)) return;
  }
  socket.call_state.fetch_xor(Socket::kDiverted | Socket::kHasWork);
  if (obstacle != nullptr) give_up(socket, obstacle, false);
}

void sync_with_stream(Socket& socket) {
  if (socket.state.stage != Stage::kBorrowed) return;
  Upgrade& upgrade = *socket.state.upgrade;
  if (!upgrade.is_borrowed()) return end_borrowing(socket);
  publish_events(socket, upgrade.stream->take_new_events());
  if (upgrade.stream->has_message()) io_thread::notify(upgrade);
  clear_stale_wakeups(socket);
}

void give_up(Socket& socket, const char* reason, bool again) {
  Socket::State& state = socket.state;
  if (Upgrade* upgrade = std::exchange(state.upgrade, nullptr)) io_thread::detach_upgrade(*upgrade);
  if (state.stage != Stage::kUnconnected) state.stage = Stage::kPlain;
  state.reason = reason;
  state.kernel_only |= !again || ++state.failures > kFailuresMax;
  socket.traffic_due = state.kernel_only ? INT64_MAX
                                         : std::max(environment.traffic_min, kRetryTrafficMin)
                                               << 2 * (state.failures - 1);
  set_has_work(socket, false);
}

void suspend_borrowing(bool suspended) { suspensions += suspended ? 1 : -1; }

}  // namespace dts::preload
