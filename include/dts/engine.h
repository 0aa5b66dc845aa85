// Blocking calls and batches. The calling thread does the work, and a background thread takes over
// while no thread is in a call.
//
// Any thread may make any call, also while others wait in theirs. Only moving or destroying a
// handle must not overlap a call on it, and a moved-from handle can only be assigned or destroyed.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "dts/address.h"
#include "dts/batch.h"
#include "dts/connection_info.h"
#include "dts/context.h"
#include "dts/error.h"
#include "dts/operation.h"
#include "dts/remote_slice.h"
#include "dts/worker.h"

namespace dts {

namespace blocking {
class ConnectionCalls;
class EngineState;
class ListenerCalls;
class ReceiveQueue;
}  // namespace blocking

// A message, or the notice of a write, which has no bytes. It owns its bytes, shares them with its
// copies, and may outlive its connection.
class Message {
 public:
  std::span<const std::byte> bytes() const { return {data_.get(), size_}; }
  std::string_view text() const { return {reinterpret_cast<const char*>(data_.get()), size_}; }
  std::optional<std::uint32_t> notice() const { return notice_; }

 private:
  friend class blocking::ReceiveQueue;

  std::shared_ptr<std::byte[]> data_;
  std::size_t size_ = 0;
  std::optional<std::uint32_t> notice_;
};

// What Connection::receive_into() has taken.
struct Received {
  std::size_t size = 0;
  std::optional<std::uint32_t> notice;  // Set for a notice, which leaves the buffer untouched.
};

// A call uses its buffer in place, so one from a Region moves with no copy. Once the call has
// returned, dts never touches the buffer.
//
// After kTimedOut or kInterrupted the connection lives on. The error's message says whether the
// operation was never posted, or is still pending. A pending one goes on with a copy of its bytes,
// which the call makes before it returns, and keeps its place in the order; no call reports its
// result. The buffer of a read or a receive may have been filled in part.
class Connection {
 public:
  static constexpr std::size_t kReceiveBytesDefault = std::size_t{64} << 20;

  Connection(Connection&& other) noexcept = default;
  Connection& operator=(Connection&& other) noexcept;
  // Closes, unless Listener::receive() has made other handles. Sends that have succeeded are
  // delivered, however late the peer's application reads. If the peer's library is slow to take
  // them, the engine goes on with that after this has returned.
  ~Connection();

  // The same for every handle of one connection, and never used twice within an engine.
  ConnectionId id() const;

  // A message longer than `eager_limit` waits for the peer's receive.
  Result<> send(ConstBuffer from, Timeout timeout = {});
  // The next message or notice. kClosed is the end of a cleanly closed stream. A message longer
  // than `bytes_max` gives kTooSmall, and stays next. A timeout loses nothing either.
  Result<Message> receive(Timeout timeout = {}, std::size_t bytes_max = kReceiveBytesDefault);
  // The same into the caller's buffer, whose size is the limit.
  Result<Received> receive_into(Buffer into, Timeout timeout = {});

  Result<> write(ConstBuffer from, const RemoteSlice& to, std::optional<std::uint32_t> notice = {},
                 Timeout timeout = {});
  Result<> read(Buffer into, const RemoteSlice& from, Timeout timeout = {});
  // Each yields the word's earlier value.
  Result<std::uint64_t> fetch_add(const RemoteSlice& word, std::uint64_t addend,
                                  Timeout timeout = {});
  Result<std::uint64_t> compare_swap(const RemoteSlice& word, std::uint64_t expected,
                                     std::uint64_t desired, Timeout timeout = {});

  // Starts up to kBatchOperationsMax operations, in order and with no other call's between them.
  // It does not wait. Only their buffers are needed after it has returned.
  //
  // It fails, and starts none, if the connection can take no more of them, or if one breaks a
  // limit, is the first and yet linked, or follows a close.
  Result<Batch> submit(std::span<const Operation> operations);

  // Returns once the peer's library holds everything sent before.
  Result<> flush(Timeout timeout = {});
  // A flush that then ends the connection both ways, and drops what this end has not received.
  // It also succeeds when either end has already closed cleanly.
  Result<> close(Timeout timeout = {});
  // Needs no peer, and fails the calls that wait. Afterwards nothing reaches this end's memory.
  void abort();

  Result<ConnectionInfo> info() const;
  // As Worker::pin() and Worker::set_policy(). The policy runs on the engine's thread, and must not
  // wait for long or destroy a handle.
  Result<> pin(std::string_view path);
  Result<> set_policy(PathPolicy policy);
  // Calls `listener` in the same way, for each kPathChanged and kSuspended.
  void on_path_change(std::function<void(const ConnectionInfo&)> listener);

 private:
  friend class Callbacks;
  friend class Engine;
  friend class Listener;
  Connection(std::shared_ptr<blocking::EngineState> engine,
             std::shared_ptr<blocking::ConnectionCalls> calls)
      : engine_(std::move(engine)), calls_(std::move(calls)) {}

  std::shared_ptr<blocking::EngineState> engine_;
  std::shared_ptr<blocking::ConnectionCalls> calls_;
};

// What Listener::receive() has taken, and a handle of the connection that it came on.
struct Incoming {
  Connection connection;
  // An error is as from Connection::receive(), and is the last that the listener yields for that
  // connection: kClosed after a clean close, kTooSmall, or why the connection failed.
  Result<Message> message;
};

// A port that accepts connections. The handle owns the port, and keeps its engine alive.
class Listener {
 public:
  Listener(Listener&& other) noexcept = default;
  Listener& operator=(Listener&& other) noexcept;
  ~Listener();  // Closes.

  // Returns the oldest connection that is waiting. As many may wait as `connections_max` allows.
  Result<Connection> accept(Timeout timeout = {});
  // The next message or notice from any of the listener's connections, which take turns. They need
  // not have been accepted: the listener keeps those open until it has reported their end.
  //
  // From the first call on, dts receives one message ahead on each connection, so a slow client
  // holds up no other. It pauses that on the connection that a call has yielded, so a server with
  // one receiving thread can take what follows with receive_into() before it calls again.
  Result<Incoming> receive(Timeout timeout = {},
                           std::size_t bytes_max = Connection::kReceiveBytesDefault);
  const Address& address() const { return address_; }  // With the port that was picked.
  // Makes accept() and receive() fail with kClosed. Connections that have a handle go on. Those
  // that receive() has yielded are otherwise closed, and the rest are aborted.
  void close();

 private:
  friend class Callbacks;
  friend class Engine;
  Listener(std::shared_ptr<blocking::EngineState> engine,
           std::shared_ptr<blocking::ListenerCalls> calls, const Address& address)
      : engine_(std::move(engine)), calls_(std::move(calls)), address_(address) {}

  std::shared_ptr<blocking::EngineState> engine_;
  std::shared_ptr<blocking::ListenerCalls> calls_;
  Address address_;
};

// A handle: copies share one engine, which lives while any handle, listener, connection or batch
// does. Its thread takes no signals and sleeps when idle. When the last of them goes, or at exit(),
// the engine first delivers what was sent, and waits for `session_timeout` at most.
//
// In a forked child, calls on inherited handles fail with kUnsupported, and destroying them does
// not disturb the parent. The child can make an engine of its own.
class Engine {
 public:
  static Result<Engine> create();  // With Config::from_environment().
  static Result<Engine> create(const Context& context);

  const Context& context() const;

  // Text is read by Address::resolve().
  Result<Listener> listen(std::string_view address, const ListenOptions& options = {}) const;
  Result<Listener> listen(const Address& address, const ListenOptions& options = {}) const;
  // As Worker::connect(). Text is read by Address::resolve_all(), so it may list several addresses.
  // `connect_timeout` applies too, after the lookup. On any failure nothing is left open.
  Result<Connection> connect(std::string_view address, Timeout timeout = {}) const;
  Result<Connection> connect(const Address& address, Timeout timeout = {}) const;
  Result<Connection> connect(std::span<const Address> addresses, Timeout timeout = {}) const;
  // As Worker::adopt(). It waits for the peer to adopt its end.
  Result<Connection> adopt(int socket, Role role, Timeout timeout = {}) const;

 private:
  friend class Callbacks;
  explicit Engine(std::shared_ptr<blocking::EngineState> state) : state_(std::move(state)) {}

  std::shared_ptr<blocking::EngineState> state_;
};

}  // namespace dts
