#include "frontends/preload/shim/io_thread.h"

#include <array>
#include <utility>

#include "frontends/preload/shim/borrow.h"
#include "frontends/preload/shim/deferred_work.h"
#include "frontends/preload/shim/engine.h"
#include "frontends/preload/shim/environment.h"
#include "frontends/preload/shim/epoll_set.h"
#include "frontends/preload/shim/fork_shared.h"
#include "frontends/preload/shim/lines.h"

namespace dts::preload::io_thread {
namespace {

using EngineEvent = EngineApi::EngineEvent;
using Progress = Upgrade::Progress;

constexpr Duration kTickInterval = std::chrono::milliseconds(10);
constexpr Duration kListInterval = std::chrono::milliseconds(250);
constexpr std::size_t kOrdersMax = 64;

struct IdOf {
  using type = UpgradeId;
  const UpgradeId& operator()(const Upgrade& upgrade) const { return upgrade.id; }
};

struct Books {
  boost::intrusive::set<Upgrade, boost::intrusive::key_of_value<IdOf>> upgrades;
  List<Upgrade, InWork> work;
  List<Upgrade, InWarm> warm;  // Those that need ticks.
  UpgradeId last_id = 0;
  std::size_t loans = 0;  // That are not yet released.
  bool flushing = false;
  enum class Board : std::uint8_t { kShown, kUnwanted, kGone } board{};
};
Books& books() { return lasting<Books>(); }

Upgrade* find_deal(UpgradeId id) {
  const auto found = books().upgrades.find(id);
  return found != books().upgrades.end() ? &*found : nullptr;
}

void add_work(Upgrade& upgrade) {
  if (!upgrade.Member<InWork>::is_linked()) books().work.push_back(upgrade);
}

// The peer may have said READY before this end had a loan to hear it.
void deliver_early_ready(Upgrade& upgrade, TcpSocket& socket) {
  if (const auto ready = std::exchange(upgrade.peer_ready, std::nullopt)) {
    upgrade.stream->on_message(ready->encode(), socket);
  }
}

// A call of the carrier, which is made after the lock is released, since it may allocate.
struct Order {
  enum class Kind : std::uint8_t { kCourt, kWatch, kSend, kHangUp, kRelease } kind;
  UpgradeId upgrade;
  Message message;
  Endpoints ends;
  int fd;
  bool flush;
};

class IoThread {
 public:
  explicit IoThread(EngineApi* carrier) : carrier_(carrier) {}
  [[noreturn]] void run();

 private:
  // With the lock. Returns how long to wait.
  Duration take_turn(std::span<const EngineEvent> news);
  void on_news(Upgrade& upgrade, const EngineEvent& news);
  void on_early_news(Upgrade& upgrade, const EngineEvent& news);
  void begin_watching(Upgrade& upgrade);
  void tick(TimePoint now);
  void work_on(Upgrade& upgrade);
  void release(Upgrade& upgrade);
  void list_sockets();
  bool has_room() const { return order_count_ + 2 <= kOrdersMax; }
  void order(const Order& order) { orders_[order_count_++] = order; }
  // Goes on with it in the next turn, when the orders so far have been carried out.
  void carry_on(Upgrade& upgrade) {
    upgrade.Member<InWork>::unlink();
    later_.push_back(upgrade);
  }

  void carry_out();

  EngineApi* carrier_;
  std::array<Order, kOrdersMax> orders_{};
  std::size_t order_count_ = 0;
  List<Upgrade, InWork> later_;
  heap::Array<EngineApi::Listed> listed_;
  std::optional<std::size_t> listed_count_;
  bool retire_ = false;
  TimePoint tick_at_{};
  TimePoint list_at_{};
  TimePoint spin_until_{};
};

void IoThread::run() {
  std::span<const EngineEvent> news;
  while (true) {
    const bool heard = !news.empty() && news[0].kind != EngineEvent::Kind::kBroken;
    Duration timeout{};
    {
      const ShimLock guard;
      timeout = take_turn(std::exchange(news, {}));
      engine::set_asleep(!heard && timeout != Duration::zero());
    }
    carry_out();
    // A thread that was just woken may have answered already. If its answer is posted before the
    // next poll, it carries dts's acknowledgement, which would otherwise be a packet of its own.
    if (heard) continue;
    news = carrier_->wait(timeout);
    while (news.empty() && !engine::knocked && kernel::now() < spin_until_) {
      news = carrier_->wait({});
    }
  }
}

Duration IoThread::take_turn(std::span<const EngineEvent> news) {
  Books& all = books();
  const TimePoint now = kernel::now();
  if (engine::knocked.exchange(false) || !news.empty()) spin_until_ = now + engine::settings.spin;
  engine::set_asleep(false);
  engine::receive();
  all.flushing = carrier_->flushing();
  for (const EngineEvent& each : news) {
    if (Upgrade* upgrade = find_deal(each.upgrade)) on_news(*upgrade, each);
    if (each.kind != EngineEvent::Kind::kBroken) continue;
    engine::set_problem("dts has run out of memory");
    for (Upgrade& upgrade : all.upgrades) on_news(upgrade, {EngineEvent::Kind::kLost, upgrade.id});
  }
  if (now >= tick_at_ && !all.warm.empty()) tick(now);
  while (!all.work.empty() && has_room()) {
    Upgrade& upgrade = all.work.front();
    all.work.pop_front();
    work_on(upgrade);
  }
  all.work.splice(all.work.end(), later_);
  if (now >= list_at_) {
    list_at_ = now + kListInterval;
    list_sockets();
  }
  if (all.board == Books::Board::kUnwanted && std::exchange(retire_, true)) {
    all.board = Books::Board::kGone;
  }
  if (!all.work.empty() || now < spin_until_ || all.board == Books::Board::kUnwanted) return {};
  if (tick_at_ <= now) tick_at_ = now + kTickInterval;
  return (all.warm.empty() ? list_at_ : tick_at_) - now;
}

void IoThread::on_news(Upgrade& upgrade, const EngineEvent& news) {
  add_work(upgrade);
  if (!upgrade.stream) return on_early_news(upgrade, news);
  if (upgrade.progress == Progress::kReleased) return;
  TcpSocket socket = upgrade.through(upgrade.engine_fd);
  deliver_early_ready(upgrade, socket);
  if (news.kind == EngineEvent::Kind::kMessage) upgrade.stream->on_message(news.message, socket);
  if (news.kind == EngineEvent::Kind::kKernel)
    upgrade.stream->on_kernel_events(news.events, socket);
  if (news.kind == EngineEvent::Kind::kLost) upgrade.stream->on_carrier_lost(socket);
}

// Until this end has said READY, the peer can have moved nothing.
void IoThread::on_early_news(Upgrade& upgrade, const EngineEvent& news) {
  if (upgrade.socket == nullptr) return;
  Socket& socket = *upgrade.socket;
  const auto header = Header::decode(news.message);
  if (news.kind == EngineEvent::Kind::kConnected) {
    socket.state.stage = Socket::Stage::kConnected;
    socket.state.reason = "waiting for the program to make a call";
    socket.gate.fetch_or(Socket::kAttend);
    deferred_work::add(socket);
  } else if (header && header->say == MessageType::kReady && !upgrade.peer_ready) {
    upgrade.peer_ready = header;
  } else {
    give_up(socket, news.reason != nullptr ? news.reason : "the peer's shim has withdrawn",
            news.kind != EngineEvent::Kind::kDeclined);
  }
}

// Keepalive would end the kernel socket when its link fails.
void IoThread::begin_watching(Upgrade& upgrade) {
  upgrade.progress = Progress::kWatched;
  ++books().loans;
  TcpSocket socket = upgrade.through(upgrade.engine_fd);
  if (upgrade.engine_fd < 0) return upgrade.stream->on_carrier_lost(socket);
  if (upgrade.lent()) kernel::set_option(upgrade.engine_fd, SOL_SOCKET, SO_KEEPALIVE, 0);
  order({.kind = Order::Kind::kWatch, .upgrade = upgrade.id, .fd = upgrade.engine_fd});
  deliver_early_ready(upgrade, socket);
}

void IoThread::tick(TimePoint now) {
  List<Upgrade, InWarm>& warm = books().warm;
  for (auto at = warm.begin(); at != warm.end();) {
    Upgrade& upgrade = *at++;
    TcpSocket socket = upgrade.through(upgrade.engine_fd);
    if (upgrade.share != nullptr && upgrade.share->use == ForkShared::Use::kWanted)
      upgrade.stream->surrender();
    upgrade.stream->tick(now, carrier_->link_in_doubt(upgrade.id), socket);
    upgrade.Member<InWarm>::unlink();
    add_work(upgrade);
  }
}

void IoThread::work_on(Upgrade& upgrade) {
  if (upgrade.progress == Progress::kNew && upgrade.socket != nullptr) {
    upgrade.progress = Progress::kCourted;
    order({.kind = Order::Kind::kCourt, .upgrade = upgrade.id, .ends = upgrade.ends});
  }
  if (upgrade.stream && upgrade.progress == Progress::kCourted) {
    begin_watching(upgrade);
    // The watch must be in place before its descriptor can be closed.
    carry_on(upgrade);
    return;
  }
  if (upgrade.progress == Progress::kWatched) {
    BorrowedStream& stream = *upgrade.stream;
    while (has_room() && stream.has_to_say()) {
      order({.kind = Order::Kind::kSend, .upgrade = upgrade.id, .message = *stream.next_message()});
    }
    if (stream.moved() && !std::exchange(upgrade.has_moved, true) && environment.is_verbose) {
      queue_line("a socket was borrowed");
      deferred_work::announce();
    }
    if (upgrade.socket != nullptr) publish(*upgrade.socket, stream.take_news());
    if (stream.has_to_say()) return add_work(upgrade);
    // A peer that has aborted waits for this before it closes.
    if (stream.phase() == BorrowedStream::Phase::kDraining)
      order({.kind = Order::Kind::kHangUp, .upgrade = upgrade.id});
    const bool wanted =
        upgrade.share != nullptr && upgrade.share->holders > (upgrade.socket ? 1 : 0);
    if (upgrade.lent() && (stream.restless() || wanted) && !upgrade.Member<InWarm>::is_linked()) {
      books().warm.push_back(upgrade);
    }
  }
  if (upgrade.stream ? upgrade.lent() : upgrade.socket != nullptr) return;
  if (upgrade.progress != Progress::kReleased) {
    release(upgrade);
    // An order may still refer to its memory.
    if (upgrade.socket == nullptr) carry_on(upgrade);
  } else if (upgrade.socket == nullptr) {
    books().upgrades.erase(books().upgrades.iterator_to(upgrade));
    if (upgrade.memory != nullptr) heap::release(upgrade.memory, BorrowedStream::kMemoryBytes);
    heap::destroy(&upgrade);
  }
}

void IoThread::release(Upgrade& upgrade) {
  const bool flush = upgrade.stream && upgrade.stream->ended_by_agreement();
  upgrade.progress = Progress::kReleased;
  upgrade.Member<InWarm>::unlink();
  order({.kind = Order::Kind::kRelease, .upgrade = upgrade.id, .flush = flush});
  if (!upgrade.stream) return;
  --books().loans;
  books().flushing |= flush;
  if (upgrade.stream->outcome() == BorrowedStream::Outcome::kReset) {
    queue_line("a connection was reset: ", upgrade.stream->reset_cause());
    deferred_work::announce();
  }
  if (upgrade.options.keeps_alive != 0)
    kernel::set_option(upgrade.engine_fd, SOL_SOCKET, SO_KEEPALIVE, 1);
  carrier_->unwatch(upgrade.id);
  kernel::call(SYS_close, std::exchange(upgrade.engine_fd, -1));
  if (upgrade.share != nullptr) upgrade.share->use = ForkShared::Use::kPlain;
  let_go(upgrade.share);
  if (upgrade.socket != nullptr) deferred_work::add(*upgrade.socket);
}

void IoThread::list_sockets() {
  std::size_t count = 0;
  if (!listed_.reserve(table::end)) return;
  table::for_each<Socket>([&](const Socket& socket) {
    const Socket::State& state = socket.state;
    if (state.stage == Socket::Stage::kUnconnected || state.stage == Socket::Stage::kClosed) return;
    const bool moved =
        state.upgrade != nullptr && state.upgrade->lent() && state.upgrade->stream->moved();
    listed_.data()[count++] = {socket.fd, state.peer, moved ? state.upgrade->id : 0, state.reason};
  });
  listed_count_ = count;
}

void IoThread::carry_out() {
  for (const Order& order : std::span(orders_).first(std::exchange(order_count_, 0))) {
    if (order.kind == Order::Kind::kSend) carrier_->send(order.upgrade, order.message);
    if (order.kind == Order::Kind::kCourt) carrier_->start_upgrade(order.upgrade, order.ends);
    if (order.kind == Order::Kind::kWatch) carrier_->watch(order.upgrade, order.fd);
    if (order.kind == Order::Kind::kHangUp) carrier_->hang_up(order.upgrade);
    if (order.kind == Order::Kind::kRelease) carrier_->release(order.upgrade, order.flush);
  }
  if (listed_count_) carrier_->show({listed_.data(), *std::exchange(listed_count_, std::nullopt)});
  if (retire_) carrier_->retire();
}

}  // namespace

void serve(EngineApi* carrier) {
  if (carrier != nullptr) IoThread(carrier).run();
  const ShimLock guard;
  books().board = Books::Board::kGone;
  for (Upgrade& upgrade : books().upgrades) {
    if (upgrade.socket != nullptr) give_up(*upgrade.socket, engine::problem(), false);
  }
}

Upgrade* open_deal(Socket& socket, const Endpoints& ends) {
  Upgrade* upgrade = heap::make<Upgrade>();
  if (upgrade == nullptr) return nullptr;
  upgrade->id = ++books().last_id;
  upgrade->socket = &socket;
  upgrade->ends = ends;
  books().upgrades.push_back(*upgrade);
  notify(*upgrade);
  return upgrade;
}

void notify(Upgrade& upgrade) {
  add_work(upgrade);
  engine::wake();
}

void leave_deal(Upgrade& upgrade) {
  upgrade.socket = nullptr;
  notify(upgrade);
}

void share_deal(Upgrade& upgrade) {
  ForkShared* share = upgrade.socket->state.share;
  if (share == nullptr || !upgrade.lent()) return;
  if (upgrade.share == nullptr) {
    keep(*(upgrade.share = share));
    share->use = ForkShared::Use::kBorrowed;
  }
  notify(upgrade);
}

bool has_deal(UpgradeId id) {
  const Upgrade* upgrade = find_deal(id);
  return upgrade != nullptr && upgrade->progress != Progress::kReleased;
}

void hand_back_all() {
  for (Upgrade& upgrade : books().upgrades) {
    if (!upgrade.lent()) continue;
    upgrade.stream->surrender();
    notify(upgrade);
  }
}

bool is_idle() {
  const Books& all = books();
  return all.board == Books::Board::kGone || (all.loans == 0 && all.work.empty() && !all.flushing);
}

bool retire() {
  Books& all = books();
  if (all.board == Books::Board::kShown) {
    all.board = Books::Board::kUnwanted;
    engine::wake();
  }
  return all.board == Books::Board::kGone;
}

void forget_deals() { new (&books()) Books; }

}  // namespace dts::preload::io_thread
