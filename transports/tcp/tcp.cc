#include "transports/tcp/tcp.h"

#include "base/log.h"
#include "transports/connect_request.h"
#include "transports/ip/locate.h"
#include "transports/tcp/encrypted_link.h"
#include "transports/tcp/listener.h"
#include "transports/tcp/preamble.h"
#include "transports/tcp/socket.h"

namespace dts::transport {
namespace {

class TcpTransport final : public Transport {
 public:
  Result<std::vector<InterfaceAddress>> locate(const PathSpec& spec, const Address& near) override {
    return ip::locate(spec, near);
  }
  std::unique_ptr<TransportWorker> make_worker(Reactor& reactor) override {
    return std::make_unique<TcpWorker>(reactor);
  }
};

}  // namespace

TcpWorker::TcpWorker(Reactor& reactor) : pool_(new tcp::BufferPool{reactor}) {}

TcpWorker::~TcpWorker() = default;

Result<std::unique_ptr<LinkListener>> TcpWorker::listen(const PathSpec& spec, const Address& local,
                                                        AcceptHandler& accept_handler) {
  auto socket = tcp::open_listening(spec, local);
  if (!socket) return socket.error();
  return tcp::make_listener(*pool_, std::move(*socket), accept_handler);
}

Result<std::unique_ptr<Dial>> TcpWorker::dial(const PathSpec& spec, const Address& local,
                                              const Address& remote, ByteView request,
                                              DialCallback callback) {
  if (const auto checked = check_request(request); !checked) return checked.error();
  auto socket = tcp::open_connecting(spec, local, remote);
  if (!socket) return socket.error();
  return tcp::start_dial(*pool_, std::move(*socket), remote, request, std::move(callback));
}

void TcpWorker::encrypt(std::unique_ptr<Link>& link, const LinkSecrets& secrets) {
  tcp::encrypt_link(*pool_, link, secrets);
}

bool TcpWorker::poll() { return pool_->busy_poll.poll(pool_->reactor.now()); }

bool TcpWorker::spinning() const { return pool_->busy_poll.holds_any(); }

bool TcpWorker::prepare_to_sleep() {
  pool_->busy_poll.release();
  return true;
}

Result<std::unique_ptr<Dial>> TcpWorker::dial_over(Fd socket, ByteView request,
                                                   DialCallback callback) {
  if (const auto checked = check_request(request); !checked) return checked.error();
  if (const auto taken = tcp::take_over(socket); !taken) return taken.error();
  const Address remote = dts::remote_address(socket);
  return tcp::start_dial(*pool_, std::move(socket), remote, request, std::move(callback));
}

Result<std::unique_ptr<Dial>> TcpWorker::accept_over(Fd socket, AcceptHandler& accept_handler,
                                                     std::function<void(Error)> on_failed) {
  if (const auto taken = tcp::take_over(socket); !taken) return taken.error();
  const Address remote = dts::remote_address(socket);
  auto on_done = [on_failed = std::move(on_failed)](const Result<>& outcome) {
    if (!outcome) on_failed(outcome.error());
  };
  auto acceptor = std::make_unique<tcp::PreambleAcceptor>(*pool_, std::move(socket), remote,
                                                          accept_handler, std::move(on_done));
  if (const auto started = acceptor->start(); !started) return started.error();
  return std::unique_ptr<Dial>(std::move(acceptor));
}

void TcpWorker::answer(Fd socket, ByteView request, const Address& remote,
                       AcceptHandler& accept_handler) {
  const auto on_done = [](const Result<>& outcome) {
    if (!outcome) log::debug("dropped a dial: {}", outcome.error().message);
  };
  tcp::PreambleAcceptor acceptor(*pool_, std::move(socket), remote, accept_handler, on_done);
  // A forked child closes the socket only if it is watched.
  if (const auto started = acceptor.start(); !started) return on_done(started);
  acceptor.answer(request);
}

std::unique_ptr<Transport> make_tcp_transport() { return std::make_unique<TcpTransport>(); }

}  // namespace dts::transport
