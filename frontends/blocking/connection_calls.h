// The state behind a Connection.
#pragma once

#include <memory>

#include "dts/progress/path_callbacks.h"
#include "frontends/blocking/operation_queue.h"
#include "frontends/blocking/receive_queue.h"

namespace dts::blocking {

class ConnectionCalls;

// Waits until the connection has ended, and fails unless it ended cleanly.
class EndCall final : public Call {
 public:
  enum class How : std::uint8_t { kWait, kAbort };
  EndCall(ConnectionCalls& connection, How how) : connection_(connection), how_(how) {}

 private:
  void begin() override;

  ConnectionCalls& connection_;
  How how_;
};

// Posts a close, and then waits until the connection has ended.
class CloseCall final : public Call, private Call::Observer {
 public:
  explicit CloseCall(ConnectionCalls& connection);

 private:
  void begin() override { step_.start(*this); }
  void on_finished() override;
  void withdraw(progress::Lock& lock, Errc why) override;

  ConnectionCalls& connection_;
  Event result_;
  OperationCall step_;
  bool needs_peer_ = true;
};

// Passes one connection's events to the calls that wait for them. Its handles, its listener and the
// EngineState share it, and it needs the engine's lock.
class ConnectionCalls final : private Call::Observer {
 public:
  // The listener that accepted it.
  class Owner {
   public:
    virtual void on_last_handle_gone() = 0;

   protected:
    ~Owner() = default;
  };

  ConnectionCalls(progress::ProgressEngine& engine, BufferReleases& releases, ConnectionId id);

  Endpoint& endpoint() { return endpoint_; }
  OperationQueue& operations() { return operations_; }
  ReceiveQueue& receives() { return receives_; }
  // Creates them on first use.
  const std::shared_ptr<progress::PathCallbacks>& path_callbacks();

  void wait_until_connected(Call& call) { connecting_.push_back(call); }
  void wait_until_ended(Call& call);
  void abort();

  void on_event(const Event& event);

  // It starts with one handle. A listener's accept queue counts as one too.
  void add_handle() { ++handles_; }
  // Returns whether that was the last. The caller must then call linger() or abort().
  bool drop_handle();
  // Listener::receive() has yielded it. Its destructor then waits for no peer, because the thread
  // that runs it serves other clients too.
  void set_served() { served_ = true; }
  bool is_served() const { return served_; }
  void set_owner(Owner* owner) { owner_ = owner; }
  // Closes, as runtime::Linger says. It returns the callbacks, if there are any.
  std::shared_ptr<progress::PathCallbacks> linger(Duration limit);
  bool lingers() const { return lingers_; }
  void mark_linger_awaited();

 private:
  void on_finished() override {}
  void on_closed(Errc status);

  progress::ProgressEngine& engine_;
  Endpoint endpoint_;
  OperationQueue operations_;
  ReceiveQueue receives_;
  progress::List<Call> connecting_;
  progress::List<Call> ending_;
  std::shared_ptr<progress::PathCallbacks> path_callbacks_;
  std::size_t handles_ = 1;
  Owner* owner_ = nullptr;
  bool served_ = false;
  bool lingers_ = false;
  Event last_close_result_;
  OperationCall last_close_;  // Part of this, so that a destructor needs no memory to close.
};

}  // namespace dts::blocking
