// The state behind a Worker: its connections, and the loop that serves them in turn.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "dts/cm/acceptor.h"
#include "dts/cm/worker_resources.h"
#include "dts/context/region_table.h"
#include "dts/worker.h"
#include "dts/worker/admin/admin_handler.h"
#include "dts/worker/call_gate.h"
#include "dts/worker/connection_impl.h"

namespace dts::runtime {

// Owns a worker's connections and everything that they share, and runs them from poll(). A poll
// reads the transports and the sockets, runs the due timers, and then runs each connection that has
// been woken.
//
// A Worker handle owns it, or a ProgressEngine, or the socket shim's helper. One thread at a time
// may call it. Only wake() and gate() are safe from other threads.
class WorkerImpl final : private Acceptor::Host {
 public:
  WorkerImpl(std::shared_ptr<ContextImpl> context, std::unique_ptr<Reactor> reactor);
  ~WorkerImpl();

  Result<ListenerInfo> listen(const Address& address, const ListenOptions& options = {});
  void stop_listening(std::uint64_t listener);
  // These are as in Worker.
  Result<ConnectionId> connect(std::span<const Address> addresses);
  Result<ConnectionId> adopt(Fd socket, Role role);
  void abort(ConnectionId id);
  Result<ConnectionInfo> info(ConnectionId id) const;
  Result<PathOverride*> path_override(ConnectionId id);
  // `begin` starts the new connection's Connector.
  Result<ConnectionId> open(bool leads, const std::function<Result<>(Connector&)>& begin);

  ConnectionImpl* find(ConnectionId id) const {
    const std::size_t slot = static_cast<std::uint64_t>(id) % kSlotsMax;
    ConnectionImpl* connection = slot < slot_count_ ? slots_[slot].get() : nullptr;
    return connection != nullptr && connection->id() == id ? connection : nullptr;
  }
  Result<std::size_t> post(ConnectionId id, std::span<const Operation> operations) {
    ConnectionImpl* connection = find(id);
    if (connection == nullptr) [[unlikely]]
      return refuse_post();
    return post(*connection, operations);
  }
  Result<std::size_t> post(ConnectionImpl& connection, std::span<const Operation> operations) {
    if (connection.drill() != nullptr) [[unlikely]]
      note_post(*connection.drill());
    auto taken = connection.session().post(operations);
    if (!regions_.refs().empty()) [[unlikely]]
      regions_.refs().release();
    return taken;
  }

  // As Session::post_corked().
  Result<std::size_t> post_corked(ConnectionId id, const Operation& operation);

  [[gnu::always_inline]] std::span<const Event> poll(Duration timeout) {
    resources_.reactor().update_now();
    last_poll_ = resources_.now();
    if (any_closed_) [[unlikely]]
      remove_closed();
    const bool found = resources_.poll_transports();
    if (needs_full_turn() || (table_.events.empty() && timeout > Duration())) work(found, timeout);
    return table_.events.take();
  }
  void wake();
  bool prepare_to_sleep() { return !has_events() && prepare_to_wait(); }

  // poll() in parts, for a worker that several threads take turns at. Making progress neither takes
  // events nor frees a connection that the application knows of.
  void progress();
  // If this returns true, any further work makes fd() readable and ends the reactor's wait().
  bool prepare_to_wait();
  void progress_after_wait(Reactor::Ready& ready);
  bool has_events() const { return !table_.events.empty(); }
  // The events are good until the next call.
  std::span<const Event> take_events();
  // Frees the connections whose kClosed has been taken.
  void remove_reported();

  // For a callback of the reactor: makes the present poll() return, with no system call.
  void interrupt() { woken_.store(true, std::memory_order_relaxed); }
  int fd() const { return resources_.reactor().fd(); }
  TimePoint last_poll() const { return last_poll_; }
  Reactor& reactor() const { return resources_.reactor(); }
  const Config& config() const { return resources_.config(); }

  CallGate& gate() { return gate_; }
  // Tells peers of the regions that have been revoked. Call it when the gate has kRevoked.
  void notify_revocations();

  // As ConnectionImpl::linger().
  void linger(ConnectionId id, Duration limit, bool will_close);
  // The application has gone, and its buffers may have too. After abandon(), call deliver() until
  // it returns false, which happens within `limit`. Each call waits for `timeout` at most.
  void abandon(Duration limit);
  bool deliver(Duration timeout);
  bool has_unconfirmed_sends() const;
  // Closes every region of the context. Their handles can still be revoked and destroyed.
  void close_regions();

 private:
  static constexpr std::uint64_t kSlotsMax = std::uint64_t{1} << 20;

  std::size_t room() const override;
  void admit(std::uint64_t listener, SessionParams params,
             std::unique_ptr<transport::Link> link) override;
  PathManager* find_session(std::uint64_t session) const override;
  ConnectionImpl& add(bool leads, std::uint64_t listener);
  void remove(ConnectionId id);
  // Out of line, so that post() keeps no Error on its stack.
  [[gnu::cold]] static Result<std::size_t> refuse_post();
  static void note_post(ConnectionDrill& drill);
  bool has_work() const;
  // Whether a poll has more to do than to serve the polled links.
  bool needs_full_turn() const {
    return !table_.ready.empty() || table_.on_sockets != 0 || !regions_.refs().empty() ||
           resources_.now() >= check_sockets_at_ || resources_.reactor().may_have_timers_due() ||
           woken_.load(std::memory_order_relaxed);
  }
  void remove_closed();
  void remove_unreported();
  void work(bool found, Duration timeout);
  void turn(bool found, TimePoint deadline);
  void check_sockets();
  void finish_turn();
  void run_ready();

  // Each member may use those above it, so the order matters for destruction.
  CallGate gate_;
  WorkerResources resources_;
  WorkerRegions regions_;
  ListenPorts listen_ports_;
  AdminHandler admin_handler_;
  ConnectionTable table_;
  Acceptor acceptor_;
  std::map<std::uint64_t, std::shared_ptr<ListenPort>> listeners_;
  std::vector<std::unique_ptr<ConnectionImpl>> slots_;
  std::size_t slot_count_ = 0;  // slots_.size(), cached because every post needs it.
  std::vector<std::size_t> free_slots_;
  std::uint64_t serial_ = 0;

  std::vector<ConnectionImpl*> running_;
  std::vector<ConnectionId> closed_;  // Kept for info() until the next poll.
  std::size_t closed_reported_ = 0;   // How many of them take_events() has covered.
  bool any_closed_ = false;
  std::atomic<bool> woken_ = false;
  bool abandoned_ = false;
  TimePoint last_poll_;
  TimePoint check_sockets_at_{};
  Duration socket_check_took_{};
};

}  // namespace dts::runtime
