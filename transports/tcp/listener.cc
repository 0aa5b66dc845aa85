#include "transports/tcp/listener.h"

#include <sys/epoll.h>

#include <list>
#include <optional>

#include "base/log.h"
#include "base/out_of_memory.h"
#include "transports/tcp/preamble.h"
#include "transports/tcp/socket.h"

namespace dts::transport::tcp {
namespace {

constexpr int kAcceptsPerTurn = 64;
constexpr Duration kRoomCheckInterval = std::chrono::milliseconds(2);
constexpr Duration kPause = std::chrono::milliseconds(50);

// Accepts sockets, and runs a PreambleAcceptor on each until it becomes a link or is dropped. The
// caller of listen() owns it, and the worker's reactor runs it.
class TcpListener final : public LinkListener {
 public:
  TcpListener(BufferPool& pool, Fd socket, AcceptHandler& accept_handler,
              const PendingLimits& limits)
      : pool_(pool),
        socket_(std::move(socket)),
        address_(local_address(socket_)),
        interface_(ip::bound_interface(socket_)),
        accept_handler_(accept_handler),
        limits_(limits),
        watch_(pool.reactor, [this](std::uint32_t) { accept_some(); }),
        resume_(pool.reactor, [this] { resume(); }),
        expiry_(pool.reactor, [this] { expire_pending(); }) {}

  Result<> start() { return watch_.start(socket_.get(), EPOLLIN); }
  Address address() const override { return address_; }
  bool alive() const override { return ip::interface_is_current(socket_, interface_); }

 private:
  struct PendingSocket;
  using DescriptorShare = UnprovenSocket<PendingSocket, 8>;
  struct PendingSocket {
    DescriptorShare share;
    TimePoint silent_since;
    TimePoint deadline;
    std::optional<PreambleAcceptor> acceptor;  // Removes this entry when it ends.
  };

  void accept_some();
  bool is_full() const {
    return pending_.size() >= limits_.count_max || DescriptorShare::is_full(pending_.size());
  }
  TimePoint room_at() const;
  void admit(Fd socket, const Address& remote);
  void on_accept_failed(int error_number);
  void pause(const Error& why);
  void resume();
  void expire_pending();

  BufferPool& pool_;
  Fd socket_;
  Address address_;
  std::string interface_;
  AcceptHandler& accept_handler_;
  PendingLimits limits_;
  std::list<PendingSocket> pending_;  // Oldest first.
  bool warned_ = false;  // A warning has been logged since the last accept that worked.
  Watch watch_;
  Timer resume_;
  Timer expiry_;
};

void TcpListener::accept_some() {
  for (int count = 0; count < kAcceptsPerTurn; ++count) {
    if (const TimePoint at = room_at(); at > pool_.reactor.now()) {
      watch_.change(0);  // The kernel queues them meanwhile.
      return resume_.arm(std::min(at, pool_.reactor.now() + kRoomCheckInterval));
    }
    sockaddr_storage storage{};
    socklen_t size = sizeof storage;
    auto* const from = reinterpret_cast<sockaddr*>(&storage);
    Fd accepted(accept4(socket_.get(), from, &size, SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (!accepted) {
      // With no descriptor free, accept4() fails even if nobody waits. So only a failure on the
      // first try shows that somebody does.
      if (count == 0) on_accept_failed(errno);
      return;
    }
    warned_ = false;
    admit(std::move(accepted), Address::from_sockaddr(from));
  }
}

TimePoint TcpListener::room_at() const {
  if (!is_full()) return accept_handler_.busy_until();
  return std::max(accept_handler_.busy_until(), pending_.front().silent_since + limits_.wait_min);
}

void TcpListener::admit(Fd socket, const Address& remote) {
  if (is_full()) pending_.front().acceptor->expire();
  const auto entry = pending_.emplace(pending_.end());
  const auto remove = [this, entry](const Result<>& outcome) {
    if (!outcome) log::debug("dropped a dial: {}", outcome.error().message);
    pending_.erase(entry);
  };
  entry->deadline = after(pool_.reactor.now(), limits_.wait_max);
  // The time that it has spent in the kernel's queue counts.
  entry->silent_since = pool_.reactor.now() - silence_of(socket);
  const Result<> started = catch_out_of_memory([&] {
    return entry->acceptor.emplace(pool_, std::move(socket), remote, accept_handler_, remove)
        .start();
  });
  if (!started) return remove(started);
  if (expiry_.due() == kNever) expiry_.arm(entry->deadline);
}

void TcpListener::on_accept_failed(int error_number) {
  if (try_again(error_number) || error_number == ECONNABORTED) return;
  // Sockets that send nothing must not keep a real peer out by using up the descriptors.
  if ((error_number == EMFILE || error_number == ENFILE) && !pending_.empty()) {
    return pending_.front().acceptor->expire();
  }
  pause(catch_out_of_memory([&] { return error_from_errno("accept", error_number); }));
}

// The socket stays readable, so watching it now would spin. It stays in the reactor, so that a
// forked child still closes it.
void TcpListener::pause(const Error& why) {
  watch_.change(0);
  resume_.arm(pool_.reactor.now() + kPause);
  if (!std::exchange(warned_, true)) {
    log::warning("dials to {} must wait: {}", address_.to_string(), why.message);
  }
}

void TcpListener::resume() {
  const Result<> started = catch_out_of_memory([this] { return start(); });
  if (!started) pause(started.error());
}

void TcpListener::expire_pending() {
  while (!pending_.empty() && pending_.front().deadline <= pool_.reactor.now()) {
    pending_.front().acceptor->expire();
  }
  if (!pending_.empty()) expiry_.arm(pending_.front().deadline);
}

}  // namespace

Result<std::unique_ptr<LinkListener>> make_listener(BufferPool& pool, Fd socket,
                                                    AcceptHandler& accept_handler,
                                                    const PendingLimits& limits) {
  auto listener = std::make_unique<TcpListener>(pool, std::move(socket), accept_handler, limits);
  if (const auto started = listener->start(); !started) return started.error();
  return std::unique_ptr<LinkListener>(std::move(listener));
}

}  // namespace dts::transport::tcp
