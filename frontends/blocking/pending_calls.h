// One connection's state on the engine's thread.
#pragma once

#include <deque>

#include "frontends/blocking/calls.h"
#include "frontends/blocking/receive_waiters.h"
#include "frontends/blocking/request.h"

namespace dts::blocking {

// Posts one connection's calls in order, and completes each from the worker's events or at its
// deadline. The Connection handle and the EngineThread share it, and only the engine's thread calls
// it. It outlives the worker's connection, so that later calls can be told how that ended.
class PendingCalls {
 public:
  PendingCalls(Worker& worker, ConnectionId id, Timers& timers);

  void wait_until_connected(Deadline deadline, Callback<> done);
  // Takes any operation but a receive or a close, and yields the event's value. If a request that
  // uses the caller's memory times out after it is posted, the connection is aborted, because
  // nothing else can give that memory back.
  void submit(Request request, Deadline deadline, Callback<std::uint64_t> done);
  ReceiveWaiters& receives() { return receives_; }
  // Both finish when the connection has ended.
  void close(Deadline deadline, Callback<> done);
  void abort(Callback<> done);
  void wait_until_ended(Deadline deadline, Callback<> done);
  bool has_ended() const { return final_.has_value(); }
  // The handle has been destroyed, so close as WorkerAccess::linger() says. `on_ended` must need no
  // memory.
  void linger(Duration limit, std::function<void()> on_ended);
  void mark_linger_awaited();
  Result<ConnectionInfo> info() const;

  Result<> pin(std::string_view path) { return worker_.pin(id_, path); }
  Result<> set_policy(PathPolicy policy) { return worker_.set_policy(id_, std::move(policy)); }

  void on_event(const Event& event);

  std::function<void(const ConnectionInfo&)> on_path_change;

 private:
  struct Posted {
    Request request;
    Callback<std::uint64_t> done;  // Empty once its caller has timed out.
    Deadline deadline;
  };

  void post_waiting();
  void on_close_step(const Result<std::uint64_t>& step, Deadline deadline, Callback<> done);
  void on_done(const Event& event);
  void on_closed(Errc status);
  Error explain(Errc status) const;
  Error ending() const;

  Worker& worker_;
  ConnectionId id_;
  Timers& timers_;
  ReceiveWaiters receives_;
  Waiters<void> connecting_;
  Waiters<std::uint64_t, Request> unposted_;
  std::deque<Posted> posted_;  // At most `queue_depth`. They complete in this order.
  Waiters<void> closers_;
  std::function<void()> on_ended_;
  bool close_posted_ = false;
  std::optional<ConnectionInfo> final_;  // Set by kClosed.
};

}  // namespace dts::blocking
