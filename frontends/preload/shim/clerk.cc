#include "frontends/preload/shim/clerk.h"

#include <array>
#include <utility>

#include "frontends/preload/shim/chores.h"
#include "frontends/preload/shim/engine.h"
#include "frontends/preload/shim/environment.h"
#include "frontends/preload/shim/epoll_set.h"
#include "frontends/preload/shim/lending.h"
#include "frontends/preload/shim/lines.h"
#include "frontends/preload/shim/share.h"

namespace dts::preload::clerk {
namespace {

using News = Carrier::News;
using Progress = Deal::Progress;

constexpr Duration kTickInterval = std::chrono::milliseconds(10);
constexpr Duration kListInterval = std::chrono::milliseconds(250);
constexpr std::size_t kOrdersMax = 64;

struct IdOf {
  using type = DealId;
  const DealId& operator()(const Deal& deal) const { return deal.id; }
};

struct Books {
  boost::intrusive::set<Deal, boost::intrusive::key_of_value<IdOf>> deals;
  List<Deal, InWork> work;
  List<Deal, InWarm> warm;  // Those that need ticks.
  DealId last_id = 0;
  std::size_t loans = 0;  // That are not yet released.
  bool flushing = false;
  enum class Board : std::uint8_t { kShown, kUnwanted, kGone } board{};
};
Books& books() { return lasting<Books>(); }

Deal* find_deal(DealId id) {
  const auto found = books().deals.find(id);
  return found != books().deals.end() ? &*found : nullptr;
}

void add_work(Deal& deal) {
  if (!deal.Member<InWork>::is_linked()) books().work.push_back(deal);
}

// The peer may have said READY before this end had a loan to hear it.
void deliver_early_ready(Deal& deal, TcpSocket& socket) {
  if (const auto ready = std::exchange(deal.peer_ready, std::nullopt)) {
    deal.loan->on_message(ready->encode(), socket);
  }
}

// A call of the carrier, which is made after the lock is released, since it may allocate.
struct Order {
  enum class Kind : std::uint8_t { kCourt, kWatch, kSend, kHangUp, kRelease } kind;
  DealId deal;
  Message message;
  Endpoints ends;
  int fd;
  bool flush;
};

class Clerk {
 public:
  explicit Clerk(Carrier* carrier) : carrier_(carrier) {}
  [[noreturn]] void run();

 private:
  // With the lock. Returns how long to wait.
  Duration take_turn(std::span<const News> news);
  void on_news(Deal& deal, const News& news);
  void on_early_news(Deal& deal, const News& news);
  void begin_watching(Deal& deal);
  void tick(TimePoint now);
  void work_on(Deal& deal);
  void release(Deal& deal);
  void list_sockets();
  bool has_room() const { return order_count_ + 2 <= kOrdersMax; }
  void order(const Order& order) { orders_[order_count_++] = order; }
  // Goes on with it in the next turn, when the orders so far have been carried out.
  void carry_on(Deal& deal) {
    deal.Member<InWork>::unlink();
    later_.push_back(deal);
  }

  void carry_out();

  Carrier* carrier_;
  std::array<Order, kOrdersMax> orders_{};
  std::size_t order_count_ = 0;
  List<Deal, InWork> later_;
  heap::Array<Carrier::Listed> listed_;
  std::optional<std::size_t> listed_count_;
  bool retire_ = false;
  TimePoint tick_at_{};
  TimePoint list_at_{};
  TimePoint spin_until_{};
};

void Clerk::run() {
  std::span<const News> news;
  while (true) {
    const bool heard = !news.empty() && news[0].kind != News::Kind::kBroken;
    Duration timeout{};
    {
      const Guard guard;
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

Duration Clerk::take_turn(std::span<const News> news) {
  Books& all = books();
  const TimePoint now = kernel::now();
  if (engine::knocked.exchange(false) || !news.empty()) spin_until_ = now + engine::settings.spin;
  engine::set_asleep(false);
  engine::receive();
  all.flushing = carrier_->flushing();
  for (const News& each : news) {
    if (Deal* deal = find_deal(each.deal)) on_news(*deal, each);
    if (each.kind != News::Kind::kBroken) continue;
    engine::set_problem("dts has run out of memory");
    for (Deal& deal : all.deals) on_news(deal, {News::Kind::kLost, deal.id});
  }
  if (now >= tick_at_ && !all.warm.empty()) tick(now);
  while (!all.work.empty() && has_room()) {
    Deal& deal = all.work.front();
    all.work.pop_front();
    work_on(deal);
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

void Clerk::on_news(Deal& deal, const News& news) {
  add_work(deal);
  if (!deal.loan) return on_early_news(deal, news);
  if (deal.progress == Progress::kReleased) return;
  TcpSocket socket = deal.through(deal.engine_fd);
  deliver_early_ready(deal, socket);
  if (news.kind == News::Kind::kMessage) deal.loan->on_message(news.message, socket);
  if (news.kind == News::Kind::kKernel) deal.loan->on_kernel_events(news.events, socket);
  if (news.kind == News::Kind::kLost) deal.loan->on_carrier_lost(socket);
}

// Until this end has said READY, the peer can have moved nothing.
void Clerk::on_early_news(Deal& deal, const News& news) {
  if (deal.socket == nullptr) return;
  Socket& socket = *deal.socket;
  const auto header = Header::decode(news.message);
  if (news.kind == News::Kind::kLinked) {
    socket.state.stage = Socket::Stage::kLinked;
    socket.state.reason = "waiting for the program to make a call";
    socket.gate.fetch_or(Socket::kAttend);
    chores::add(socket);
  } else if (header && header->say == Say::kReady && !deal.peer_ready) {
    deal.peer_ready = header;
  } else {
    give_up(socket, news.reason != nullptr ? news.reason : "the peer's shim has withdrawn",
            news.kind != News::Kind::kDeclined);
  }
}

// Keepalive would end the kernel socket when its link fails.
void Clerk::begin_watching(Deal& deal) {
  deal.progress = Progress::kWatched;
  ++books().loans;
  TcpSocket socket = deal.through(deal.engine_fd);
  if (deal.engine_fd < 0) return deal.loan->on_carrier_lost(socket);
  if (deal.lent()) kernel::set_option(deal.engine_fd, SOL_SOCKET, SO_KEEPALIVE, 0);
  order({.kind = Order::Kind::kWatch, .deal = deal.id, .fd = deal.engine_fd});
  deliver_early_ready(deal, socket);
}

void Clerk::tick(TimePoint now) {
  List<Deal, InWarm>& warm = books().warm;
  for (auto at = warm.begin(); at != warm.end();) {
    Deal& deal = *at++;
    TcpSocket socket = deal.through(deal.engine_fd);
    if (deal.share != nullptr && deal.share->use == Share::Use::kWanted) deal.loan->surrender();
    deal.loan->tick(now, carrier_->link_in_doubt(deal.id), socket);
    deal.Member<InWarm>::unlink();
    add_work(deal);
  }
}

void Clerk::work_on(Deal& deal) {
  if (deal.progress == Progress::kNew && deal.socket != nullptr) {
    deal.progress = Progress::kCourted;
    order({.kind = Order::Kind::kCourt, .deal = deal.id, .ends = deal.ends});
  }
  if (deal.loan && deal.progress == Progress::kCourted) {
    begin_watching(deal);
    // The watch must be in place before its descriptor can be closed.
    carry_on(deal);
    return;
  }
  if (deal.progress == Progress::kWatched) {
    Loan& loan = *deal.loan;
    while (has_room() && loan.has_to_say()) {
      order({.kind = Order::Kind::kSend, .deal = deal.id, .message = *loan.next_message()});
    }
    if (loan.moved() && !std::exchange(deal.has_moved, true) && environment.is_verbose) {
      queue_line("a socket was borrowed");
      chores::announce();
    }
    if (deal.socket != nullptr) publish(*deal.socket, loan.take_news());
    if (loan.has_to_say()) return add_work(deal);
    // A peer that has aborted waits for this before it closes.
    if (loan.phase() == Loan::Phase::kDraining)
      order({.kind = Order::Kind::kHangUp, .deal = deal.id});
    const bool wanted = deal.share != nullptr && deal.share->holders > (deal.socket ? 1 : 0);
    if (deal.lent() && (loan.restless() || wanted) && !deal.Member<InWarm>::is_linked()) {
      books().warm.push_back(deal);
    }
  }
  if (deal.loan ? deal.lent() : deal.socket != nullptr) return;
  if (deal.progress != Progress::kReleased) {
    release(deal);
    // An order may still refer to its memory.
    if (deal.socket == nullptr) carry_on(deal);
  } else if (deal.socket == nullptr) {
    books().deals.erase(books().deals.iterator_to(deal));
    if (deal.memory != nullptr) heap::release(deal.memory, Loan::kMemoryBytes);
    heap::destroy(&deal);
  }
}

void Clerk::release(Deal& deal) {
  const bool flush = deal.loan && deal.loan->ended_by_agreement();
  deal.progress = Progress::kReleased;
  deal.Member<InWarm>::unlink();
  order({.kind = Order::Kind::kRelease, .deal = deal.id, .flush = flush});
  if (!deal.loan) return;
  --books().loans;
  books().flushing |= flush;
  if (deal.loan->outcome() == Loan::Outcome::kReset) {
    queue_line("a connection was reset: ", deal.loan->reset_cause());
    chores::announce();
  }
  if (deal.options.keeps_alive != 0)
    kernel::set_option(deal.engine_fd, SOL_SOCKET, SO_KEEPALIVE, 1);
  carrier_->unwatch(deal.id);
  kernel::call(SYS_close, std::exchange(deal.engine_fd, -1));
  if (deal.share != nullptr) deal.share->use = Share::Use::kPlain;
  let_go(deal.share);
  if (deal.socket != nullptr) chores::add(*deal.socket);
}

void Clerk::list_sockets() {
  std::size_t count = 0;
  if (!listed_.reserve(table::end)) return;
  table::for_each<Socket>([&](const Socket& socket) {
    const Socket::State& state = socket.state;
    if (state.stage == Socket::Stage::kUnconnected || state.stage == Socket::Stage::kClosed) return;
    const bool moved = state.deal != nullptr && state.deal->lent() && state.deal->loan->moved();
    listed_.data()[count++] = {socket.fd, state.peer, moved ? state.deal->id : 0, state.reason};
  });
  listed_count_ = count;
}

void Clerk::carry_out() {
  for (const Order& order : std::span(orders_).first(std::exchange(order_count_, 0))) {
    if (order.kind == Order::Kind::kSend) carrier_->send(order.deal, order.message);
    if (order.kind == Order::Kind::kCourt) carrier_->court(order.deal, order.ends);
    if (order.kind == Order::Kind::kWatch) carrier_->watch(order.deal, order.fd);
    if (order.kind == Order::Kind::kHangUp) carrier_->hang_up(order.deal);
    if (order.kind == Order::Kind::kRelease) carrier_->release(order.deal, order.flush);
  }
  if (listed_count_) carrier_->show({listed_.data(), *std::exchange(listed_count_, std::nullopt)});
  if (retire_) carrier_->retire();
}

}  // namespace

void serve(Carrier* carrier) {
  if (carrier != nullptr) Clerk(carrier).run();
  const Guard guard;
  books().board = Books::Board::kGone;
  for (Deal& deal : books().deals) {
    if (deal.socket != nullptr) give_up(*deal.socket, engine::problem(), false);
  }
}

Deal* open_deal(Socket& socket, const Endpoints& ends) {
  Deal* deal = heap::make<Deal>();
  if (deal == nullptr) return nullptr;
  deal->id = ++books().last_id;
  deal->socket = &socket;
  deal->ends = ends;
  books().deals.push_back(*deal);
  notify(*deal);
  return deal;
}

void notify(Deal& deal) {
  add_work(deal);
  engine::knock();
}

void leave_deal(Deal& deal) {
  deal.socket = nullptr;
  notify(deal);
}

void share_deal(Deal& deal) {
  Share* share = deal.socket->state.share;
  if (share == nullptr || !deal.lent()) return;
  if (deal.share == nullptr) {
    keep(*(deal.share = share));
    share->use = Share::Use::kBorrowed;
  }
  notify(deal);
}

bool has_deal(DealId id) {
  const Deal* deal = find_deal(id);
  return deal != nullptr && deal->progress != Progress::kReleased;
}

void hand_back_all() {
  for (Deal& deal : books().deals) {
    if (!deal.lent()) continue;
    deal.loan->surrender();
    notify(deal);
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
    engine::knock();
  }
  return all.board == Books::Board::kGone;
}

void forget_deals() { new (&books()) Books; }

}  // namespace dts::preload::clerk
