#include "frontends/preload/shim/lending.h"

#include <sys/mman.h>

#include <cstring>
#include <utility>

#include "frontends/preload/shim/chores.h"
#include "frontends/preload/shim/clerk.h"
#include "frontends/preload/shim/engine.h"
#include "frontends/preload/shim/environment.h"
#include "frontends/preload/shim/epoll_set.h"
#include "frontends/preload/shim/parting.h"
#include "frontends/preload/shim/polling.h"
#include "frontends/preload/shim/share.h"

namespace dts::preload {
namespace {

using Stage = Socket::Stage;

constexpr unsigned kTriesMax = 10'000;
// Each miss quadruples the traffic before the next try.
constexpr unsigned kMissesMax = 8;
constexpr std::int64_t kRetryTrafficMin = std::int64_t{256} << 10;
constexpr const char* kShared = "another process holds the socket too";

int leaving = 0;

void set_attend(Socket& socket, bool attend) {
  attend ? socket.gate.fetch_or(Socket::kAttend) : socket.gate.fetch_and(~Socket::kAttend);
}

void court(Socket& socket) {
  Socket::State& state = socket.state;
  if (const char* problem = engine::problem()) {
    engine::mention_problem();
    return give_up(socket, problem, false);
  }
  const auto ends = endpoints_of(socket.fd, state.connected_here);
  if (!ends) {
    // A connect() that is still under way is no miss.
    if (socket.read + socket.written != 0)
      give_up(socket, "it is not a connected TCP socket", false);
    return;
  }
  state.peer = ends->peer;
  if (is_shared(socket)) return give_up(socket, kShared, true);
  state.deal = clerk::open_deal(socket, *ends);
  if (state.deal == nullptr) return give_up(socket, "the shim is out of memory", true);
  state.stage = Stage::kCourting;
  state.reason = "looking for the peer's shim";
  socket.traffic_due = INT64_MAX;
  set_attend(socket, environment.wait != Duration::zero());
}

// Why it cannot be borrowed at all, once no call is in the kernel.
const char* inspect(Socket& socket, const Offsets& offsets) {
  const auto ends = endpoints_of(socket.fd, socket.state.connected_here);
  const Endpoints& courted = socket.state.deal->ends;
  if (!ends || std::memcmp(&ends->local, &courted.local, sizeof(courted.local)) != 0 ||
      offsets.read != socket.read || offsets.written != socket.written) {
    return "some of its bytes have passed the shim by";
  }
  return needs_kernel(socket.fd) ? "it has an option that only the kernel can serve" : nullptr;
}

bool begin_loan(Socket& socket, const Offsets& offsets) {
  Deal& deal = *socket.state.deal;
  if (deal.memory == nullptr) {
    deal.memory = static_cast<std::byte*>(heap::allocate(Loan::kMemoryBytes));
    if (deal.memory == nullptr) return false;
    kernel::call(SYS_madvise, deal.memory, Loan::kMemoryBytes, MADV_DONTFORK);
  }
  if (!engine::pass(socket.fd, &deal.engine_fd)) return false;
  kernel::get_option(socket.fd, SOL_SOCKET, SO_LINGER, deal.options.lingers);
  kernel::get_option(socket.fd, SOL_SOCKET, SO_KEEPALIVE, deal.options.keeps_alive);
  deal.options.read_waits(socket.fd);
  deal.loan.emplace(deal.memory, offsets.read, offsets.written,
                    Loan::Limits{engine::settings.unread_max, engine::settings.hand_back_max});
  socket.state.stage = Stage::kBorrowed;
  socket.state.was_borrowed = true;
  socket.state.reason = "waiting for the peer's program to make a call";
  clerk::share_deal(deal);
  clerk::notify(deal);
  mute_entries(socket);
  wake_waiters(socket);
  return true;
}

const char* describe_end(const Loan& loan) {
  switch (loan.outcome()) {
    case Loan::Outcome::kHandedBack:
      return "it was handed back, for the peer or for another process";
    case Loan::Outcome::kUnread:
      return "the program left its bytes unread for preload.unread_max";
    case Loan::Outcome::kCarrierLost:
      return "its dts connection ended";
    case Loan::Outcome::kPeerReset:
      return "the peer has reset it";
    case Loan::Outcome::kReset:
      break;
  }
  return loan.reset_cause();
}

void return_to_kernel(Socket& socket) {
  restore_entries(socket);
  socket.state.stage = Stage::kPlain;
  socket.gate.fetch_and(Socket::kUsers);
  wake_waiters(socket);
}

void end_loan(Socket& socket) {
  Socket::State& state = socket.state;
  Deal& deal = *state.deal;
  const Loan& loan = *deal.loan;
  socket.read = loan.kernel_read();
  socket.written = loan.kernel_written();
  const bool broken = loan.outcome() >= Loan::Outcome::kPeerReset;
  const bool useful = loan.moved();
  const char* reason = state.barred ? state.reason : describe_end(loan);
  if (deal.options.keeps_alive != 0) kernel::set_option(socket.fd, SOL_SOCKET, SO_KEEPALIVE, 1);
  if (loan.armed() && (kernel::poll_now(socket.fd) & POLLHUP) != 0)
    deal.through(socket.fd).arm(false);
  // The kernel would have had the peer's FIN before its reset, and would give an end of file.
  if (int ignored = 0; loan.outcome() == Loan::Outcome::kPeerReset && loan.read_to_end()) {
    kernel::get_option(socket.fd, SOL_SOCKET, SO_ERROR, ignored);
  }
  return_to_kernel(socket);
  give_up(socket, reason, !broken);
  if (useful && !state.barred) {
    state.misses = 0;
    socket.traffic_due = environment.traffic_min;
  }
}

// Asks the process that has borrowed it. Without that one's word, bytes may be missing.
void take_from_ancestor(Socket& socket) {
  const TimePoint deadline = after(kernel::now(), 2 * engine::settings.hand_back_max);
  await([&] {
    if (socket.state.stage != Stage::kForeign) return true;
    Share* share = socket.state.share;
    auto use = Share::Use::kBorrowed;
    if (share != nullptr) share->use.compare_exchange_strong(use, Share::Use::kWanted);
    if (use != Share::Use::kPlain) {
      if (share != nullptr && engine::ancestor_lives() && kernel::now() < deadline) return false;
      if (share == nullptr || share->use != Share::Use::kPlain)
        TcpSocket(socket.fd, false, {}).reset();
    }
    if (is_vfork_child()) return true;
    return_to_kernel(socket);
    give_up(socket, engine::problem(), false);
    return true;
  });
}

// For tests and trials, where a connection would be over before the two ends had met.
void wait_for_loan(Socket& socket) {
  await([&] {
    chores::run();
    if (socket.state.stage == Stage::kLinked) try_to_borrow(socket, 1);
    Deal* deal = socket.state.deal;
    if (deal == nullptr || (deal->loan && (!deal->lent() || deal->loan->moved()))) return true;
    if (deal->wait_until == TimePoint()) deal->wait_until = kernel::now() + environment.wait;
    return kernel::now() >= deal->wait_until;
  });
}

}  // namespace

bool is_shared(const Socket& socket) {
  return socket.state.share != nullptr && socket.state.share->holders > 1;
}

void begin_counting(Socket& socket) {
  socket.state.stage = Stage::kPlain;
  if (socket.state.barred) return;
  socket.state.reason = "it has carried too little so far";
  socket.traffic_due.store(environment.traffic_min, std::memory_order_relaxed);
  if (environment.traffic_min == 0) set_attend(socket, true);
}

void attend(Socket& socket, bool may_wait) {
  Stage stage{};
  bool due = false;
  {
    const Guard guard;
    stage = socket.state.stage;
    if (stage == Stage::kBorrowed && environment.wait == Duration::zero()) return;
    due = stage == Stage::kPlain && !socket.state.barred && socket.traffic_due <= 0;
    if (!due && stage <= Stage::kPlain) set_attend(socket, false);
  }
  if (stage == Stage::kClosed && socket.diverted()) return stay_if_exiting();
  if (stage == Stage::kForeign) return take_from_ancestor(socket);
  if (stage != Stage::kBorrowed && is_vfork_child()) return;
  if (due && !engine::start(clerk::serve)) return;
  {
    const Guard guard;
    if (due && socket.state.stage == Stage::kPlain && leaving == 0) court(socket);
    if (socket.state.stage == Stage::kLinked) try_to_borrow(socket, 1);
  }
  if (may_wait && environment.wait != Duration::zero()) wait_for_loan(socket);
}

void hand_back(Socket& socket, const char* reason) {
  bool foreign = false;
  const bool finished = await_clerk([&] {
    Socket::State& state = socket.state;
    if (state.stage == Stage::kClosed) return true;
    if (reason != nullptr && !std::exchange(state.barred, true)) state.reason = reason;
    foreign = state.stage == Stage::kForeign;
    if (state.stage != Stage::kBorrowed) {
      if (!foreign && (state.barred || state.deal != nullptr)) give_up(socket, state.reason, true);
      return true;
    }
    state.deal->loan->surrender();
    clerk::notify(*state.deal);
    if (!is_vfork_child()) settle(socket);
    return state.deal == nullptr || !state.deal->lent();
  });
  if (!finished) TcpSocket(socket.fd, false, {}).reset();
  if (foreign) take_from_ancestor(socket);
  if (!foreign && socket.diverted()) stay_if_exiting();
}

void visit(Socket& socket, bool may_wait) {
  socket.enter();
  attend(socket, may_wait);
  socket.leave();
}

void keep_in_kernel(Socket& socket, const char* reason) {
  socket.enter();
  hand_back(socket, reason);
  socket.leave();
}

void try_to_borrow(Socket& socket, unsigned users, const Entry* rearmed) {
  Deal& deal = *socket.state.deal;
  if (leaving != 0) return;
  if (is_shared(socket)) return give_up(socket, kShared, true);
  if (const char* problem = engine::problem()) return give_up(socket, problem, false);
  socket.state.reason = "a thread is always waiting for it in the kernel";
  if (++deal.tries > kTriesMax) return give_up(socket, socket.state.reason, true);
  std::uint32_t alone = Socket::kAttend | users;
  if (!can_mute(socket, rearmed) ||
      !socket.gate.compare_exchange_strong(alone, Socket::kDiverted | users)) {
    return;
  }
  // From here on, a call that begins waits for the lock.
  const char* obstacle = nullptr;
  if (!any_crowded_poll()) {
    const auto offsets = offsets_of(socket.fd, socket.state.connected_here);
    obstacle = offsets ? inspect(socket, *offsets) : "it was closing when the two ends met";
    if (obstacle == nullptr && begin_loan(socket, *offsets)) return;
  }
  socket.gate.fetch_xor(Socket::kDiverted | Socket::kAttend);
  if (obstacle != nullptr) give_up(socket, obstacle, false);
}

void settle(Socket& socket) {
  if (socket.state.stage != Stage::kBorrowed) return;
  Deal& deal = *socket.state.deal;
  if (!deal.lent()) return end_loan(socket);
  publish(socket, deal.loan->take_news());
  if (deal.loan->has_to_say()) clerk::notify(deal);
  retract(socket);
}

void give_up(Socket& socket, const char* reason, bool again) {
  Socket::State& state = socket.state;
  if (Deal* deal = std::exchange(state.deal, nullptr)) clerk::leave_deal(*deal);
  if (state.stage != Stage::kUnconnected) state.stage = Stage::kPlain;
  state.reason = reason;
  state.barred |= !again || ++state.misses > kMissesMax;
  socket.traffic_due = state.barred ? INT64_MAX
                                    : std::max(environment.traffic_min, kRetryTrafficMin)
                                          << 2 * (state.misses - 1);
  set_attend(socket, false);
}

void bar_new_loans(bool barred) { leaving += barred ? 1 : -1; }

}  // namespace dts::preload
