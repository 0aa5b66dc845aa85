// The state behind a Worker: its connections, and the loop that serves them in turn.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "dts/worker/call_gate.h"
#include "dts/worker/connection.h"
#include "dts/worker/lobby.h"
#include "dts/worker/admin/desk.h"
#include "dts/context/region_table.h"
#include "dts/cm/site.h"
#include "dts/worker.h"

namespace dts::runtime {

class Loop final : private Lobby::Host {
 public:
  Loop(std::shared_ptr<Shared> shared, std::unique_ptr<Reactor> reactor);
  ~Loop();

  Result<ListenerInfo> listen(const Address& address);
  void stop_listening(std::uint64_t listener);
  // `begin` starts the new connection's Opening.
  Result<ConnectionId> open(bool leads, const std::function<Result<>(Opening&)>& begin);

  Connection* find(ConnectionId id) const {
    const std::size_t slot = static_cast<std::uint64_t>(id) % kSlotsMax;
    Connection* connection = slot < slot_count_ ? slots_[slot].get() : nullptr;
    return connection != nullptr && connection->id() == id ? connection : nullptr;
  }
  Result<std::size_t> post(Connection& connection, std::span<const Operation> operations) {
    const std::size_t taken = connection.session().try_express(operations);
    if (taken == operations.size()) [[likely]]
      return taken;
    return post_rest(connection, operations, taken);
  }

  [[gnu::always_inline]] std::span<const Event> poll(Duration timeout) {
    site_.reactor().update_now();
    last_poll_ = site_.now();
    if (any_closed_) [[unlikely]]
      remove_closed();
    const bool found = site_.poll_drivers();
    if (has_chores() || (hub_.events.empty() && timeout > Duration())) work(found, timeout);
    return hub_.events.take();
  }
  void wake();
  // For a callback of the reactor: makes the present poll() return, with no system call.
  void interrupt() { woken_.store(true, std::memory_order_relaxed); }
  bool prepare_to_sleep();
  int fd() const { return site_.reactor().fd(); }
  TimePoint last_poll() const { return last_poll_; }
  const Reactor& reactor() const { return site_.reactor(); }
  Duration session_timeout() const { return site_.config().session_timeout; }

  CallGate& gate() { return gate_; }
  // Acts on CallGate::kRevoked.
  void tell_of_revocations();

  // As Connection::linger().
  void linger(ConnectionId id, Duration limit, bool will_close);
  // The application has gone, with its buffers. Call deliver() until it returns false, which it
  // does within `limit`; each call waits for `timeout` at most.
  void abandon(Duration limit);
  bool deliver(Duration timeout);
  bool has_unconfirmed_sends() const;
  // Of the whole context. Their handles can still be revoked and destroyed.
  void close_regions();

 private:
  static constexpr std::uint64_t kSlotsMax = std::uint64_t{1} << 20;

  bool has_room() const override;
  Connection& admit(std::uint64_t listener) override { return add(false, listener); }
  Connection& add(bool leads, std::uint64_t listener);
  void remove(ConnectionId id);
  Result<std::size_t> post_rest(Connection& connection, std::span<const Operation> operations,
                                std::size_t taken);
  bool has_work() const;
  // Whether a poll has more to do than to serve the polled paths.
  bool has_chores() const {
    return !hub_.ready.empty() || hub_.on_sockets != 0 || !regions_.pins().empty() ||
           site_.now() >= check_sockets_at_ || site_.reactor().may_have_timers_due() ||
           woken_.load(std::memory_order_relaxed);
  }
  void remove_closed();
  void work(bool found, Duration timeout);
  void turn(bool found, TimePoint deadline);
  void check_sockets();
  void run_ready();

  // Declared in the order of their dependence.
  CallGate gate_;
  Site site_;
  WorkerRegions regions_;
  Doors doors_;
  Desk desk_;
  Hub hub_;
  Lobby lobby_;
  std::map<std::uint64_t, std::shared_ptr<Door>> listeners_;
  std::vector<std::unique_ptr<Connection>> slots_;
  std::size_t slot_count_ = 0;  // Its size, which every post needs.
  std::vector<std::size_t> free_slots_;
  std::uint64_t serial_ = 0;

  std::vector<Connection*> running_;
  std::vector<ConnectionId> closed_;  // Kept for info() until the next poll.
  bool any_closed_ = false;
  std::atomic<bool> woken_ = false;
  bool abandoned_ = false;
  TimePoint last_poll_;
  TimePoint check_sockets_at_{};
};

}  // namespace dts::runtime
