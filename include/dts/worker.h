// Non-blocking connections for one thread.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "dts/address.h"
#include "dts/connection_info.h"
#include "dts/context.h"
#include "dts/error.h"
#include "dts/event.h"
#include "dts/operation.h"

namespace dts {

namespace runtime {
class BackgroundWorker;
class WorkerImpl;
}  // namespace runtime

struct ListenerInfo {
  std::uint64_t id = 0;  // In the kConnected event of each connection that it accepts.
  Address address;       // With the port that was picked.
};

struct WorkerOptions {
  // A thread polls whenever the application has not called for a millisecond, so that transfers and
  // failover go on while it computes. Events, and policies, still wait for poll(). Each call then
  // takes a lock.
  bool background_progress = false;
};

struct ListenOptions {
  // Lets other workers and engines of this process listen on the same address, if they set this
  // too. New connections are spread among them.
  bool shared = false;
};

// Which end of an adopted socket this is. The two ends must differ.
enum class Role : std::uint8_t { kConnecting, kAccepting };

// One thread at a time may use a worker; only wake() is safe from others. No call but poll() waits.
// Without background progress, all protocol work, failover included, happens inside poll(), so both
// ends must keep calling it.
//
// Destroying a worker first delivers the sends and notices that have completed, as exit() does for
// a worker that is still alive. That waits for the peer's library, for `session_timeout` at most,
// and touches no posted buffer. Then it aborts the connections, with no events.
//
// In a forked child every call fails with kUnsupported, and poll() yields that in a kClosed for no
// connection. The parent's worker is not disturbed.
class Worker {
 public:
  static Result<Worker> create(const Context& context, const WorkerOptions& options = {});
  Worker(Worker&& other) noexcept;
  Worker& operator=(Worker&& other) noexcept;
  ~Worker();

  // `address` is the TCP port that peers dial for the handshake; port 0 picks a free one.
  Result<ListenerInfo> listen(const Address& address, const ListenOptions& options = {});
  // Accepts no new connections. The port stays open while accepted ones may need it to redial.
  void stop_listening(std::uint64_t listener);

  // Each leads to kConnected, or straight to kClosed. Operations may be posted at once.
  Result<ConnectionId> connect(const Address& address);
  // Tries the first 64 addresses in order, 250 ms apart, and keeps the first that answers.
  Result<ConnectionId> connect(std::span<const Address> addresses);
  // Takes over a connected TCP socket with no unread bytes, and closes it even on failure. The
  // peer must adopt its end too.
  Result<ConnectionId> adopt(int socket, Role role);

  // Starts operations in order, under one doorbell, and returns how many it took. Fewer than all
  // means that the connection is full, and kWritable will follow. Each operation taken yields
  // exactly one event, even if it is invalid.
  //
  // Fails, taking none, when the connection has ended or is closing. Receives are still taken until
  // kClosed, which comes only after the messages that had arrived have been received.
  //
  // dts owns the bytes of each operation taken until poll() has yielded its event.
  Result<std::size_t> post(ConnectionId connection, std::span<const Operation> operations);
  Result<std::size_t> post(ConnectionId connection, const Operation& operation) {
    return post(connection, {&operation, 1});
  }

  // Ends the connection without the peer. After its kClosed, nothing reaches this end's memory.
  void abort(ConnectionId connection);

  // Each replaces failback and congestion switching for a connected connection, from either end;
  // the latest call holds. Failover goes on, and the connection returns after the hold-down.
  //
  // Keeps the connection on the named path. "auto" gives the choice back to dts.
  Result<> pin(ConnectionId connection, std::string_view path);
  // Asks `policy` every 100 ms, inside poll(). An empty one gives the choice back to dts.
  Result<> set_policy(ConnectionId connection, PathPolicy policy);

  // Does the pending work, and waits up to `timeout` for an event or a wake(). The events are good
  // until the next poll.
  std::span<const Event> poll(std::chrono::nanoseconds timeout = {});
  void wake();

  // To sleep in an epoll of your own: when prepare_to_sleep() returns true, wait until fd() is
  // readable; in either case poll() next.
  int fd() const;
  [[nodiscard]] bool prepare_to_sleep();

  // Works until the poll after the one that yielded kClosed.
  Result<ConnectionInfo> info(ConnectionId connection) const;

 private:
  Worker() = default;

  // It owns one of these, and the other is null.
  runtime::WorkerImpl* bare_ = nullptr;
  runtime::BackgroundWorker* background_ = nullptr;
};

}  // namespace dts
