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

using Progress = Upgrade::Progress;

constexpr Duration kTickInterval = std::chrono::milliseconds(10);
constexpr Duration kListInterval = std::chrono::milliseconds(250);
constexpr std::size_t kCallsMax = 64;

struct IdOf {
  using type = UpgradeId;
  const UpgradeId& operator()(const Upgrade& upgrade) const { return upgrade.id; }
};

// The state that the I/O thread shares with the program's threads, under the ShimLock.
struct Registry {
  boost::intrusive::set<Upgrade, boost::intrusive::key_of_value<IdOf>> upgrades;
  List<Upgrade, InWork> work;
  List<Upgrade, InTicking> ticking;  // The upgrades whose streams need tick().
  UpgradeId last_id = 0;
  std::size_t borrowed_count = 0;  // Upgrades that have a stream and are not yet released.
  bool flushing = false;
  enum class StatsFile : std::uint8_t { kPresent, kToRemove, kRemoved } stats_file{};
};
Registry& registry() { return singleton<Registry>(); }

Upgrade* find_upgrade(UpgradeId id) {
  const auto found = registry().upgrades.find(id);
  return found != registry().upgrades.end() ? &*found : nullptr;
}

void add_work(Upgrade& upgrade) {
  if (!upgrade.ListHook<InWork>::is_linked()) registry().work.push_back(upgrade);
}

// The peer's READY may have arrived before this end had a stream to take it.
void deliver_early_ready(Upgrade& upgrade, TcpSocket& socket) {
  if (const auto ready = std::exchange(upgrade.peer_ready, std::nullopt)) {
    upgrade.stream->on_message(ready->encode(), socket);
  }
}

// A call of the engine that is decided under the ShimLock but made after releasing it, because the
// engine may allocate.
struct EngineCall {
  enum class Kind : std::uint8_t { kStartUpgrade, kWatch, kSend, kDisconnect, kRelease } kind;
  UpgradeId upgrade;
  StreamMessage message;
  Endpoints ends;
  int fd;
  bool flush;
};

// The I/O thread's loop, which lives on that thread's stack. Each turn handles the engine's events
// and the queued upgrades under the ShimLock, then makes the resulting engine calls without the
// lock, and then waits in the engine.
class IoThread {
 public:
  explicit IoThread(EngineApi* api) : api_(api) {}
  [[noreturn]] void run();

 private:
  // These run under the lock. take_turn() returns how long the thread may then sleep.
  Duration take_turn(std::span<const EngineEvent> events);
  void on_event(Upgrade& upgrade, const EngineEvent& event);
  void on_early_event(Upgrade& upgrade, const EngineEvent& event);
  void begin_watching(Upgrade& upgrade);
  void tick(TimePoint now);
  void work_on(Upgrade& upgrade);
  void release(Upgrade& upgrade);
  void list_sockets();
  bool has_room() const { return call_count_ + 2 <= kCallsMax; }
  void queue_call(const EngineCall& call) { calls_[call_count_++] = call; }
  // Continues with the upgrade in the next turn, after the calls queued so far have been made.
  void resume_next_turn(Upgrade& upgrade) {
    upgrade.ListHook<InWork>::unlink();
    later_.push_back(upgrade);
  }

  void make_calls();

  EngineApi* api_;
  std::array<EngineCall, kCallsMax> calls_{};
  std::size_t call_count_ = 0;
  List<Upgrade, InWork> later_;
  heap::Array<EngineApi::ListedSocket> listed_;
  std::optional<std::size_t> listed_count_;
  bool removes_stats_file_ = false;
  TimePoint tick_at_{};
  TimePoint list_at_{};
  TimePoint spin_until_{};
};

void IoThread::run() {
  std::span<const EngineEvent> events;
  while (true) {
    const bool had_events = !events.empty() && events[0].kind != EngineEvent::Kind::kBroken;
    Duration timeout{};
    {
      const ShimLock guard;
      timeout = take_turn(std::exchange(events, {}));
      engine::set_asleep(!had_events && timeout != Duration::zero());
    }
    make_calls();
    // Take another turn before polling: a program thread that these events woke may have written
    // its reply already. Posted now, that reply carries dts's acknowledgement, which would
    // otherwise need a packet of its own.
    if (had_events) continue;
    events = api_->wait(timeout);
    while (events.empty() && !engine::wake_requested && kernel::now() < spin_until_) {
      events = api_->wait({});
    }
  }
}

Duration IoThread::take_turn(std::span<const EngineEvent> events) {
  Registry& all = registry();
  const TimePoint now = kernel::now();
  if (engine::wake_requested.exchange(false) || !events.empty())
    spin_until_ = now + engine::settings.spin;
  engine::set_asleep(false);
  engine::receive_fds();
  all.flushing = api_->flushing();
  for (const EngineEvent& each : events) {
    if (Upgrade* upgrade = find_upgrade(each.upgrade)) on_event(*upgrade, each);
    if (each.kind != EngineEvent::Kind::kBroken) continue;
    engine::set_problem("dts has run out of memory");
    for (Upgrade& upgrade : all.upgrades) on_event(upgrade, {EngineEvent::Kind::kLost, upgrade.id});
  }
  if (now >= tick_at_ && !all.ticking.empty()) tick(now);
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
  if (all.stats_file == Registry::StatsFile::kToRemove &&
      std::exchange(removes_stats_file_, true)) {
    all.stats_file = Registry::StatsFile::kRemoved;
  }
  if (!all.work.empty() || now < spin_until_ || all.stats_file == Registry::StatsFile::kToRemove)
    return {};
  if (tick_at_ <= now) tick_at_ = now + kTickInterval;
  return (all.ticking.empty() ? list_at_ : tick_at_) - now;
}

void IoThread::on_event(Upgrade& upgrade, const EngineEvent& event) {
  add_work(upgrade);
  if (!upgrade.stream) return on_early_event(upgrade, event);
  if (upgrade.progress == Progress::kReleased) return;
  TcpSocket socket = upgrade.tcp_socket(upgrade.engine_fd);
  deliver_early_ready(upgrade, socket);
  if (event.kind == EngineEvent::Kind::kMessage) upgrade.stream->on_message(event.message, socket);
  if (event.kind == EngineEvent::Kind::kKernel)
    upgrade.stream->on_kernel_events(event.events, socket);
  if (event.kind == EngineEvent::Kind::kLost) upgrade.stream->on_connection_lost(socket);
}

// Handles an event for an upgrade that has no stream yet. Giving up is safe here, because the peer
// sends no bytes over dts until it has this end's READY.
void IoThread::on_early_event(Upgrade& upgrade, const EngineEvent& event) {
  if (upgrade.socket == nullptr) return;
  Socket& socket = *upgrade.socket;
  const auto header = Header::decode(event.message);
  if (event.kind == EngineEvent::Kind::kConnected) {
    socket.state.stage = Socket::Stage::kConnected;
    socket.state.reason = "waiting for the program to make a call";
    socket.call_state.fetch_or(Socket::kHasWork);
    deferred_work::add(socket);
  } else if (header && header->type == MessageType::kReady && !upgrade.peer_ready) {
    upgrade.peer_ready = header;
  } else {
    give_up(socket, event.reason != nullptr ? event.reason : "the peer's shim has withdrawn",
            event.kind != EngineEvent::Kind::kDeclined);
  }
}

// Also turns keepalive off, or it would end the kernel socket when that socket's route fails.
void IoThread::begin_watching(Upgrade& upgrade) {
  upgrade.progress = Progress::kWatched;
  ++registry().borrowed_count;
  TcpSocket socket = upgrade.tcp_socket(upgrade.engine_fd);
  if (upgrade.engine_fd < 0) return upgrade.stream->on_connection_lost(socket);
  if (upgrade.is_borrowed()) kernel::set_option(upgrade.engine_fd, SOL_SOCKET, SO_KEEPALIVE, 0);
  queue_call({.kind = EngineCall::Kind::kWatch, .upgrade = upgrade.id, .fd = upgrade.engine_fd});
  deliver_early_ready(upgrade, socket);
}

void IoThread::tick(TimePoint now) {
  List<Upgrade, InTicking>& ticking = registry().ticking;
  for (auto at = ticking.begin(); at != ticking.end();) {
    Upgrade& upgrade = *at++;
    TcpSocket socket = upgrade.tcp_socket(upgrade.engine_fd);
    if (upgrade.fork_shared != nullptr && upgrade.fork_shared->use == ForkShared::Use::kWanted)
      upgrade.stream->request_hand_back();
    upgrade.stream->tick(now, api_->path_in_doubt(upgrade.id), socket);
    upgrade.ListHook<InTicking>::unlink();
    add_work(upgrade);
  }
}

void IoThread::work_on(Upgrade& upgrade) {
  if (upgrade.progress == Progress::kNew && upgrade.socket != nullptr) {
    upgrade.progress = Progress::kStarted;
    queue_call(
        {.kind = EngineCall::Kind::kStartUpgrade, .upgrade = upgrade.id, .ends = upgrade.ends});
  }
  if (upgrade.stream && upgrade.progress == Progress::kStarted) {
    begin_watching(upgrade);
    // The watch must be in place before its descriptor can be closed.
    resume_next_turn(upgrade);
    return;
  }
  if (upgrade.progress == Progress::kWatched) {
    BorrowedStream& stream = *upgrade.stream;
    while (has_room() && stream.has_message()) {
      queue_call({.kind = EngineCall::Kind::kSend,
                  .upgrade = upgrade.id,
                  .message = *stream.next_message()});
    }
    if (stream.moved() && !std::exchange(upgrade.has_moved, true) && environment.is_verbose) {
      queue_line("a socket was borrowed");
      deferred_work::announce();
    }
    if (upgrade.socket != nullptr) publish_events(*upgrade.socket, stream.take_new_events());
    if (stream.has_message()) return add_work(upgrade);
    // A peer that has sent ABORT closes its socket only when the dts connection ends.
    if (stream.phase() == BorrowedStream::Phase::kDraining)
      queue_call({.kind = EngineCall::Kind::kDisconnect, .upgrade = upgrade.id});
    const bool wanted =
        upgrade.fork_shared != nullptr && upgrade.fork_shared->holders > (upgrade.socket ? 1 : 0);
    if (upgrade.is_borrowed() && (stream.needs_tick() || wanted) &&
        !upgrade.ListHook<InTicking>::is_linked()) {
      registry().ticking.push_back(upgrade);
    }
  }
  if (upgrade.stream ? upgrade.is_borrowed() : upgrade.socket != nullptr) return;
  if (upgrade.progress != Progress::kReleased) {
    release(upgrade);
    // Free it only in the next turn, since a queued call may still point into its memory.
    if (upgrade.socket == nullptr) resume_next_turn(upgrade);
  } else if (upgrade.socket == nullptr) {
    registry().upgrades.erase(registry().upgrades.iterator_to(upgrade));
    if (upgrade.memory != nullptr) heap::release(upgrade.memory, BorrowedStream::kMemoryBytes);
    heap::destroy(&upgrade);
  }
}

void IoThread::release(Upgrade& upgrade) {
  const bool flush = upgrade.stream && upgrade.stream->ended_by_agreement();
  upgrade.progress = Progress::kReleased;
  upgrade.ListHook<InTicking>::unlink();
  queue_call({.kind = EngineCall::Kind::kRelease, .upgrade = upgrade.id, .flush = flush});
  if (!upgrade.stream) return;
  --registry().borrowed_count;
  registry().flushing |= flush;
  if (upgrade.stream->outcome() == BorrowedStream::Outcome::kReset) {
    queue_line("a connection was reset: ", upgrade.stream->reset_cause());
    deferred_work::announce();
  }
  if (upgrade.options.keeps_alive != 0)
    kernel::set_option(upgrade.engine_fd, SOL_SOCKET, SO_KEEPALIVE, 1);
  api_->unwatch(upgrade.id);
  kernel::call(SYS_close, std::exchange(upgrade.engine_fd, -1));
  if (upgrade.fork_shared != nullptr) upgrade.fork_shared->use = ForkShared::Use::kPlain;
  drop_ref(upgrade.fork_shared);
  if (upgrade.socket != nullptr) deferred_work::add(*upgrade.socket);
}

void IoThread::list_sockets() {
  std::size_t count = 0;
  if (!listed_.reserve(table::end)) return;
  table::for_each<Socket>([&](const Socket& socket) {
    const Socket::State& state = socket.state;
    if (state.stage == Socket::Stage::kUnconnected || state.stage == Socket::Stage::kClosed) return;
    const bool moved =
        state.upgrade != nullptr && state.upgrade->is_borrowed() && state.upgrade->stream->moved();
    listed_.data()[count++] = {socket.fd, state.peer, moved ? state.upgrade->id : 0, state.reason};
  });
  listed_count_ = count;
}

void IoThread::make_calls() {
  for (const EngineCall& call : std::span(calls_).first(std::exchange(call_count_, 0))) {
    if (call.kind == EngineCall::Kind::kSend) api_->send(call.upgrade, call.message);
    if (call.kind == EngineCall::Kind::kStartUpgrade) api_->start_upgrade(call.upgrade, call.ends);
    if (call.kind == EngineCall::Kind::kWatch) api_->watch(call.upgrade, call.fd);
    if (call.kind == EngineCall::Kind::kDisconnect) api_->disconnect(call.upgrade);
    if (call.kind == EngineCall::Kind::kRelease) api_->release(call.upgrade, call.flush);
  }
  if (listed_count_)
    api_->show_sockets({listed_.data(), *std::exchange(listed_count_, std::nullopt)});
  if (removes_stats_file_) api_->remove_stats_file();
}

}  // namespace

void serve(EngineApi* api) {
  if (api != nullptr) IoThread(api).run();
  const ShimLock guard;
  registry().stats_file = Registry::StatsFile::kRemoved;
  for (Upgrade& upgrade : registry().upgrades) {
    if (upgrade.socket != nullptr) give_up(*upgrade.socket, engine::problem(), false);
  }
}

Upgrade* create_upgrade(Socket& socket, const Endpoints& ends) {
  Upgrade* upgrade = heap::make<Upgrade>();
  if (upgrade == nullptr) return nullptr;
  upgrade->id = ++registry().last_id;
  upgrade->socket = &socket;
  upgrade->ends = ends;
  registry().upgrades.push_back(*upgrade);
  notify(*upgrade);
  return upgrade;
}

void notify(Upgrade& upgrade) {
  add_work(upgrade);
  engine::wake();
}

void detach_upgrade(Upgrade& upgrade) {
  upgrade.socket = nullptr;
  notify(upgrade);
}

void share_upgrade(Upgrade& upgrade) {
  ForkShared* fork_shared = upgrade.socket->state.fork_shared;
  if (fork_shared == nullptr || !upgrade.is_borrowed()) return;
  if (upgrade.fork_shared == nullptr) {
    add_ref(*(upgrade.fork_shared = fork_shared));
    fork_shared->use = ForkShared::Use::kBorrowed;
  }
  notify(upgrade);
}

bool has_upgrade(UpgradeId id) {
  const Upgrade* upgrade = find_upgrade(id);
  return upgrade != nullptr && upgrade->progress != Progress::kReleased;
}

void hand_back_all() {
  for (Upgrade& upgrade : registry().upgrades) {
    if (!upgrade.is_borrowed()) continue;
    upgrade.stream->request_hand_back();
    notify(upgrade);
  }
}

bool is_idle() {
  const Registry& all = registry();
  return all.stats_file == Registry::StatsFile::kRemoved ||
         (all.borrowed_count == 0 && all.work.empty() && !all.flushing);
}

bool remove_stats_file() {
  Registry& all = registry();
  if (all.stats_file == Registry::StatsFile::kPresent) {
    all.stats_file = Registry::StatsFile::kToRemove;
    engine::wake();
  }
  return all.stats_file == Registry::StatsFile::kRemoved;
}

void forget_upgrades() { new (&registry()) Registry; }

}  // namespace dts::preload::io_thread
