#include "dts/worker/worker_impl.h"

#include <algorithm>
#include <bit>
#include <string>
#include <utility>

#include "base/out_of_memory.h"

namespace dts::runtime {
namespace {

// While every connection is on a polled path, the standbys' sockets are checked this often. Where
// system calls are slow, the interval grows until the checks take a small share of the time.
constexpr Duration kSocketCheckInterval = std::chrono::microseconds(100);
constexpr Duration kSocketCheckIntervalMax = std::chrono::milliseconds(2);
constexpr int kSocketCheckShare = 50;
// While the TCP transport busy-polls one socket, the others are checked only this often, because
// each check may delay that socket's input.
constexpr Duration kSpinCheckInterval = std::chrono::microseconds(10);
// With this much room reserved, a poll that is out of memory can still report the end of
// connections, a few events at a time.
constexpr std::size_t kEventsReserved = 32;

Error unknown_connection() {
  return error_with_fallback(Errc::kClosed,
                             "this worker has no such connection; it may have closed", "closed");
}

}  // namespace

WorkerImpl::WorkerImpl(std::shared_ptr<ContextImpl> context, std::unique_ptr<Reactor> reactor)
    : resources_(std::move(context), std::move(reactor)),
      regions_(resources_.regions(),
               [this] {
                 gate_.raise(CallGate::kRevoked);
                 resources_.reactor().wake();
               }),
      listen_ports_(resources_, acceptor_),
      admin_handler_(resources_),
      table_{resources_, listen_ports_, regions_, admin_handler_},
      acceptor_(resources_, listen_ports_, *this),
      last_poll_(resources_.now()) {
  table_.events.room_for(kEventsReserved);
}

WorkerImpl::~WorkerImpl() {
  resources_.reactor().update_now();
  for (const auto& connection : slots_) {
    if (connection) connection->abort("its worker was destroyed");
  }
  run_ready();  // Sends each BYE. Destroying the links then fences them.
}

Result<ListenerInfo> WorkerImpl::listen(const Address& address, const ListenOptions& options) {
  if (address.empty()) return Error{Errc::kInvalidArgument, "listen needs an address"};
  // The entry is made first, because nothing may fail once the port takes connections.
  decltype(listeners_) entry{{++serial_, nullptr}};
  auto listen_port = listen_ports_.open_for_application(address, options.shared);
  if (!listen_port) return listen_port.error();
  entry.begin()->second = *listen_port;
  listeners_.merge(entry);
  (*listen_port)->listener_id = serial_;
  return ListenerInfo{serial_, (*listen_port)->address()};
}

void WorkerImpl::stop_listening(std::uint64_t listener) {
  if (const auto node = listeners_.extract(listener)) node.mapped()->stop_listening();
}

Result<ConnectionId> WorkerImpl::connect(std::span<const Address> addresses) {
  return open(true, [&](Connector& connector) { return connector.connect(addresses); });
}

Result<ConnectionId> WorkerImpl::adopt(Fd socket, Role role) {
  return open(role == Role::kConnecting,
              [&](Connector& connector) { return connector.adopt(std::move(socket), role); });
}

void WorkerImpl::abort(ConnectionId id) {
  if (ConnectionImpl* connection = find(id)) connection->abort("this end aborted the connection");
}

Result<ConnectionInfo> WorkerImpl::info(ConnectionId id) const {
  const ConnectionImpl* connection = find(id);
  if (connection == nullptr) return unknown_connection();
  ConnectionInfo info = connection->info();
  info.since_last_poll = Clock::now() - last_poll_;
  return info;
}

Result<PathOverride*> WorkerImpl::path_override(ConnectionId id) {
  ConnectionImpl* connection = find(id);
  if (connection == nullptr) return unknown_connection();
  return connection->make_path_override();
}

Result<std::size_t> WorkerImpl::post_corked(ConnectionId id, const Operation& operation) {
  ConnectionImpl* connection = find(id);
  if (connection == nullptr) return refuse_post();
  if (connection->drill() != nullptr) note_post(*connection->drill());
  return connection->session().post_corked(operation);
}

Result<std::size_t> WorkerImpl::refuse_post() { return unknown_connection(); }

Result<ConnectionId> WorkerImpl::open(bool leads,
                                      const std::function<Result<>(Connector&)>& begin) {
  if (room() == 0) {
    return Error{Errc::kExhausted, "this worker is at its connections_max of " +
                                       std::to_string(resources_.config().connections_max)};
  }
  resources_.reactor().update_now();
  ConnectionImpl& connection = add(leads, 0);
  const Result<> begun = catch_out_of_memory([&] { return begin(connection.open()); });
  if (begun) return connection.id();
  remove(connection.id());
  return begun.error();
}

std::size_t WorkerImpl::room() const {
  return abandoned_ ? 0 : config().connections_max - (slots_.size() - free_slots_.size());
}

void WorkerImpl::admit(std::uint64_t listener, SessionParams params,
                       std::unique_ptr<transport::Link> link) {
  add(false, listener).begin(std::move(params), std::move(link));
}

PathManager* WorkerImpl::find_session(std::uint64_t session) const {
  const auto found = table_.sessions.find(session);
  return found != table_.sessions.end() ? found->second : nullptr;
}

ConnectionImpl& WorkerImpl::add(bool leads, std::uint64_t listener) {
  if (free_slots_.empty()) {
    // Reserve now, so that waking, closing and removing a connection need no memory.
    const std::size_t capacity = std::bit_ceil(slots_.size() + 1);
    const auto reserve = [capacity](auto&... lists) { (lists.reserve(capacity), ...); };
    reserve(slots_, free_slots_, table_.ready, running_, closed_);
    free_slots_.push_back(slot_count_++);
    slots_.emplace_back();
  }
  const std::size_t slot = free_slots_.back();
  slots_[slot] = std::make_unique<ConnectionImpl>(
      table_, ConnectionId{++serial_ * kSlotsMax + slot}, leads, listener);
  free_slots_.pop_back();
  return *slots_[slot];
}

void WorkerImpl::remove(ConnectionId id) {
  const std::size_t slot = static_cast<std::uint64_t>(id) % kSlotsMax;
  if (slots_[slot]->is_queued()) std::erase(table_.ready, slots_[slot].get());
  slots_[slot].reset();
  free_slots_.push_back(slot);
}

void WorkerImpl::note_post(ConnectionDrill& drill) {
  if_memory_allows([&] { drill.before_post(); });
}

// Frees the closed connections. The last poll returned their kClosed, if they had one.
void WorkerImpl::remove_closed() {
  for (const ConnectionId id : closed_) remove(id);
  closed_.clear();
  closed_reported_ = 0;
  any_closed_ = false;
}

void WorkerImpl::progress() {
  resources_.reactor().update_now();
  last_poll_ = resources_.now();
  turn(resources_.poll_transports(), {});
  remove_unreported();
}

void WorkerImpl::progress_after_wait(Reactor::Ready& ready) {
  resources_.reactor().end_wait(ready);
  last_poll_ = resources_.now();
  check_sockets_at_ = last_poll_ + kSocketCheckInterval;
  resources_.poll_transports();
  finish_turn();
  remove_unreported();
}

// These have no kClosed, so nothing else would free their places under connections_max.
void WorkerImpl::remove_unreported() {
  if (!std::exchange(any_closed_, false)) return;
  std::erase_if(closed_, [this](ConnectionId id) {
    const bool unreported = find(id)->is_unreported();
    if (unreported) remove(id);
    return unreported;
  });
}

std::span<const Event> WorkerImpl::take_events() {
  closed_reported_ = closed_.size();
  return table_.events.take();
}

void WorkerImpl::remove_reported() {
  const auto end =
      closed_.begin() + static_cast<std::ptrdiff_t>(std::exchange(closed_reported_, 0));
  std::for_each(closed_.begin(), end, [this](ConnectionId id) { remove(id); });
  closed_.erase(closed_.begin(), end);
}

// The slow part of poll(). `found` says whether the polled links had work.
void WorkerImpl::work(bool found, Duration timeout) {
  Reactor& reactor = resources_.reactor();
  const TimePoint deadline = after(reactor.now(), timeout);
  while (true) {
    turn(found, deadline);
    if (woken_.load(std::memory_order_relaxed) && woken_.exchange(false)) break;
    if (!table_.events.empty() || reactor.now() >= deadline) break;
    reactor.update_now();
    remove_closed();
    found = resources_.poll_transports();
  }
  last_poll_ = resources_.now();
}

bool WorkerImpl::has_work() const {
  return !table_.ready.empty() || !regions_.refs().empty() ||
         woken_.load(std::memory_order_relaxed);
}

// Links are polled before sessions run, so a session never declares a link dead while its input is
// still unread.
void WorkerImpl::turn(bool found, TimePoint deadline) {
  Reactor& reactor = resources_.reactor();
  if (deadline > reactor.now() && !found && !has_events() && !has_work() &&
      resources_.transports_may_sleep()) {
    reactor.run_descriptors(deadline);
    resources_.poll_transports();
  } else if (table_.on_sockets != 0 || reactor.now() >= check_sockets_at_) {
    check_sockets();
  }
  finish_turn();
}

void WorkerImpl::finish_turn() {
  Reactor& reactor = resources_.reactor();
  if (reactor.may_have_timers_due()) reactor.run_timers();
  if (gate_.has(CallGate::kRevoked)) notify_revocations();
  run_ready();
}

// When events are ready, the epoll call is put off so that they reach the application sooner. It is
// never put off twice in a row, nor when a timer is due, since timers must see the latest input.
void WorkerImpl::check_sockets() {
  Reactor& reactor = resources_.reactor();
  const bool has_input =
      resources_.tcp().poll() || (table_.on_sockets == 0 && !table_.events.empty());
  const bool may_put_off = check_sockets_at_ != TimePoint() && !reactor.may_have_timers_due();
  const TimePoint checked_at = check_sockets_at_ - kSocketCheckInterval;
  if (may_put_off && resources_.tcp().spinning() &&
      reactor.now() < checked_at + kSpinCheckInterval) {
    return;
  }
  const TimePoint began = reactor.now();
  const bool again = (may_put_off && has_input) || reactor.run_descriptors(reactor.now());
  check_sockets_at_ = again ? TimePoint() : reactor.now() + kSocketCheckInterval;
  if (again || table_.on_sockets != 0) return;
  // The shorter of two checks, so that one that was preempted counts for nothing.
  const Duration took = Clock::now() - began;
  const Duration cost = std::min(took, std::exchange(socket_check_took_, took));
  check_sockets_at_ =
      began + std::clamp(kSocketCheckShare * cost, kSocketCheckInterval, kSocketCheckIntervalMax);
}

void WorkerImpl::run_ready() {
  running_.swap(table_.ready);
  for (ConnectionImpl* connection : running_) {
    const bool was_closed = connection->closed();
    connection->run();
    if (connection->closed() && !was_closed) [[unlikely]] {
      closed_.push_back(connection->id());
      any_closed_ = true;
    }
  }
  running_.clear();
  regions_.refs().release();
}

void WorkerImpl::notify_revocations() {
  gate_.clear(CallGate::kRevoked);
  regions_.take_revoked([this](ConnectionId id, std::uint64_t region) {
    if (ConnectionImpl* connection = find(id)) connection->session().on_revoked(region);
  });
}

void WorkerImpl::linger(ConnectionId id, Duration limit, bool will_close) {
  resources_.reactor().update_now();
  if (ConnectionImpl* connection = find(id)) connection->linger(limit, will_close);
}

void WorkerImpl::abandon(Duration limit) {
  resources_.reactor().update_now();
  abandoned_ = true;
  for (const auto& connection : slots_) {
    if (connection) connection->abandon(limit);
  }
  run_ready();
}

bool WorkerImpl::deliver(Duration timeout) {
  const auto is_over = [this] {
    return std::ranges::all_of(slots_, [](const auto& connection) {
      return !connection || (connection->session().ending() && !connection->has_sends_to_report());
    });
  };
  if (is_over()) {
    run_ready();  // Connections that have just ended send their BYE.
    return false;
  }
  resources_.reactor().update_now();
  // Not poll(): the thread that owned the worker may still be reading its last events.
  table_.events.clear();
  woken_ = false;
  turn(resources_.poll_transports(), after(resources_.now(), timeout));
  return true;
}

bool WorkerImpl::has_unconfirmed_sends() const {
  return std::ranges::any_of(slots_, [](const auto& connection) {
    return connection && connection->has_sends_to_report();
  });
}

void WorkerImpl::close_regions() {
  RegionTable& regions = resources_.regions();
  for (const std::uint64_t id : regions.open_ids()) {
    regions.close(id);
    for (const auto& [kind, transport] : resources_.context().transports) {
      std::ignore = transport->detach(regions.slot(id)->memory);
    }
  }
}

void WorkerImpl::wake() {
  if (!woken_.exchange(true)) resources_.reactor().wake();
}

bool WorkerImpl::prepare_to_wait() {
  if (has_work() || !resources_.transports_may_sleep()) return false;
  check_sockets_at_ = {};
  resources_.reactor().arm_fd();
  return true;
}

}  // namespace dts::runtime
