// The state behind an Engine.
#pragma once

#include <memory>
#include <unordered_map>

#include "base/fd.h"
#include "frontends/blocking/listener_calls.h"

namespace dts::blocking {

// Connects, or adopts a socket. On any failure it finishes only once nothing is left open.
class ConnectCall final : public OpenCall {
 public:
  // The addresses are needed only in start().
  ConnectCall(EngineState& engine, std::span<const Address> addresses)
      : engine_(engine), addresses_(addresses) {}
  ConnectCall(EngineState& engine, Fd socket, Role role)
      : engine_(engine), socket_(std::move(socket)), role_(role) {}

 private:
  void begin() override;
  void withdraw(progress::Lock& lock, Errc why) override;

  EngineState& engine_;
  std::span<const Address> addresses_;
  Fd socket_;
  std::optional<Role> role_;
};

// Owns a ProgressEngine, and passes each of its worker's events to a connection or a listener.
// Every Engine, Listener, Connection and Batch handle shares ownership.
class EngineState final : public std::enable_shared_from_this<EngineState>,
                          private progress::ProgressEngine::Client {
 public:
  static Result<std::shared_ptr<EngineState>> start(const Context& context);
  EngineState(Context context, runtime::OwnedWorker worker);
  // Joins the thread, so no callback may own the EngineState. Connections that linger get the rest
  // of their time.
  ~EngineState();

  const Context& context() const { return context_; }
  progress::ProgressEngine& progress() { return progress_; }

  // The members below need the lock.

  // Passes on the events that are waiting.
  void dispatch();
  // As in Call, with the events passed on before and after. A call that finds no memory finishes.
  void start_call(Call& call, Call::Observer& observer);
  void give_up_call(progress::Lock& lock, Call& call, Errc why);

  Result<std::shared_ptr<ListenerCalls>> listen(const Address& address,
                                                const ListenOptions& options);
  void stop_listening(ListenerCalls& listener);
  // The next dispatch() calls its serve().
  void serve_soon(ListenerCalls& listener) {
    if (!listener.is_linked()) listeners_due_.push_back(listener);
  }
  // If it throws, it has aborted the connection.
  const std::shared_ptr<ConnectionCalls>& add_connection(ConnectionId id);

  // For a connection that has no handle any more. It returns as ConnectionCalls::linger() does.
  std::shared_ptr<progress::PathCallbacks> linger(ConnectionCalls& connection);
  // Waits until such a connection has ended, or for a few seconds if that takes long.
  void await_linger(progress::Lock& lock, ConnectionCalls& connection);

 private:
  void on_progress() override;
  void on_exit() override;
  void on_event(const Event& event);
  void on_accepted(const Event& event);
  Duration destructor_wait() const;

  Context context_;
  std::unordered_map<ConnectionId, std::shared_ptr<ConnectionCalls>> connections_;
  std::unordered_map<std::uint64_t, std::shared_ptr<ListenerCalls>> listeners_;
  progress::List<ListenerCalls> listeners_due_;
  std::size_t lingering_ = 0;
  // Set when a destructor's wait times out. Until then, other destructors return at once, so that
  // many in a row do not add their waits up.
  TimePoint slow_peer_until_{};
  progress::Waiter* destructor_ = nullptr;  // It waits until no connection lingers.
  progress::ProgressEngine progress_;
  BufferReleases releases_;
};

}  // namespace dts::blocking
