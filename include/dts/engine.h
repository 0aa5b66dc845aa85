// Blocking calls, served by a worker on a thread of its own.
//
// Any thread may make any call, also while others wait in theirs. Only moving or destroying a
// handle must not overlap a call on it, and a moved-from handle can only be assigned or destroyed.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "dts/address.h"
#include "dts/connection_info.h"
#include "dts/context.h"
#include "dts/error.h"
#include "dts/operation.h"
#include "dts/remote_slice.h"
#include "dts/worker.h"

namespace dts {

namespace blocking {
class AcceptQueue;
class PendingCalls;
class EngineThread;
class ReceiveWaiters;
}  // namespace blocking

// Without a timeout, a call waits until it is done or its connection has ended.
using Timeout = std::optional<std::chrono::nanoseconds>;

// A message, or the notice of a write, which has no bytes. It owns its bytes, shares them with its
// copies, and may outlive its connection.
class Message {
 public:
  std::span<const std::byte> bytes() const { return {data_.get(), size_}; }
  std::string_view text() const { return {reinterpret_cast<const char*>(data_.get()), size_}; }
  std::optional<std::uint32_t> notice() const { return notice_; }

 private:
  friend class blocking::ReceiveWaiters;

  std::shared_ptr<std::byte[]> data_;
  std::size_t size_ = 0;
  std::optional<std::uint32_t> notice_;
};

// Once a call has returned, dts never touches its buffer. A call with no timeout uses the buffer in
// place, so one from a Region moves with no copy. A call with a timeout works on a private copy.
//
// After kTimedOut the connection lives on. The error's message says whether the operation was never
// posted, or is still pending; a pending one keeps its place in the order, but no call reports its
// result.
class Connection {
 public:
  static constexpr std::size_t kReceiveBytesDefault = std::size_t{64} << 20;

  Connection(Connection&& other) noexcept = default;
  Connection& operator=(Connection&& other) noexcept;
  // Closes. Sends that have succeeded are delivered, however late the peer's application reads. If
  // the peer's library is slow to take them, the engine goes on with that after this has returned.
  ~Connection();

  // A message longer than `eager_limit` waits for the peer's receive.
  Result<> send(ConstBuffer from, Timeout timeout = {});
  // The next message or notice. kClosed is the end of a cleanly closed stream. A message longer
  // than `bytes_max` gives kTooSmall, and stays next. A timeout loses nothing either.
  Result<Message> receive(Timeout timeout = {}, std::size_t bytes_max = kReceiveBytesDefault);

  Result<> write(ConstBuffer from, const RemoteSlice& to, std::optional<std::uint32_t> notice = {},
                 Timeout timeout = {});
  Result<> read(Buffer into, const RemoteSlice& from, Timeout timeout = {});
  // Each yields the word's earlier value.
  Result<std::uint64_t> fetch_add(const RemoteSlice& word, std::uint64_t addend,
                                  Timeout timeout = {});
  Result<std::uint64_t> compare_swap(const RemoteSlice& word, std::uint64_t expected,
                                     std::uint64_t desired, Timeout timeout = {});

  // Returns once the peer's library holds everything sent before.
  Result<> flush(Timeout timeout = {});
  // A flush that then ends the connection both ways, and drops what this end has not received.
  // It also succeeds when either end has already closed cleanly.
  Result<> close(Timeout timeout = {});
  // Needs no peer, and fails the calls that wait. Afterwards nothing reaches this end's memory.
  void abort();

  Result<ConnectionInfo> info() const;
  // As Worker::pin() and Worker::set_policy(). The policy runs on the engine's thread, and so must
  // make no blocking call of dts.
  Result<> pin(std::string_view path);
  Result<> set_policy(PathPolicy policy);
  // Calls `listener` on the engine's thread, for each kPathChanged and kSuspended.
  void on_path_change(std::function<void(const ConnectionInfo&)> listener);

 private:
  friend class Callbacks;
  friend class Engine;
  friend class Listener;
  Connection(std::shared_ptr<blocking::EngineThread> engine_thread,
             std::shared_ptr<blocking::PendingCalls> calls)
      : engine_thread_(std::move(engine_thread)), calls_(std::move(calls)) {}

  std::shared_ptr<blocking::EngineThread> engine_thread_;
  std::shared_ptr<blocking::PendingCalls> calls_;
};

// A port that accepts connections. The handle owns the port, and keeps its engine alive.
class Listener {
 public:
  Listener(Listener&& other) noexcept = default;
  Listener& operator=(Listener&& other) noexcept;
  ~Listener();  // Closes.

  // Returns the oldest connection that is waiting. As many may wait as `connections_max` allows.
  Result<Connection> accept(Timeout timeout = {});
  const Address& address() const { return address_; }  // With the port that was picked.
  // Aborts waiting connections and makes accept() fail with kClosed. Accepted connections go on.
  void close();

 private:
  friend class Callbacks;
  friend class Engine;
  Listener(std::shared_ptr<blocking::EngineThread> engine_thread,
           std::shared_ptr<blocking::AcceptQueue> accept_queue, const Address& address)
      : engine_thread_(std::move(engine_thread)),
        accept_queue_(std::move(accept_queue)),
        address_(address) {}

  std::shared_ptr<blocking::EngineThread> engine_thread_;
  std::shared_ptr<blocking::AcceptQueue> accept_queue_;
  Address address_;
};

// A handle: copies share one thread, which lives while any handle, listener or connection does.
// The thread takes no signals and sleeps when idle. When the last of them goes, or at exit(), the
// engine first delivers what was sent, and waits for `session_timeout` at most.
//
// In a forked child, calls on inherited handles fail with kUnsupported, and destroying them does
// not disturb the parent. The child can make an engine of its own.
class Engine {
 public:
  static Result<Engine> create();  // With Config::from_environment().
  static Result<Engine> create(const Context& context);

  const Context& context() const;

  // Text is read by Address::resolve().
  Result<Listener> listen(std::string_view address) const;
  Result<Listener> listen(const Address& address) const;
  // As Worker::connect(). Text is read by Address::resolve_all(), so it may list several addresses.
  // `connect_timeout` applies too, after the lookup. On any failure nothing is left open.
  Result<Connection> connect(std::string_view address, Timeout timeout = {}) const;
  Result<Connection> connect(const Address& address, Timeout timeout = {}) const;
  Result<Connection> connect(std::span<const Address> addresses, Timeout timeout = {}) const;
  // As Worker::adopt(). It waits for the peer to adopt its end.
  Result<Connection> adopt(int socket, Role role, Timeout timeout = {}) const;

 private:
  friend class Callbacks;
  explicit Engine(std::shared_ptr<blocking::EngineThread> engine_thread)
      : engine_thread_(std::move(engine_thread)) {}

  std::shared_ptr<blocking::EngineThread> engine_thread_;
};

}  // namespace dts
