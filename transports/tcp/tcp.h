// The TCP transport: frames on a kernel socket, served by the reactor.
#pragma once

#include <functional>
#include <memory>

#include "base/fd.h"
#include "transports/transport.h"

namespace dts::transport {

namespace tcp {
struct BufferPool;
}

// One worker's TCP transport. Its links are served by the reactor, and share one BufferPool. The
// worker owns it, and is the only thread to call it.
class TcpWorker final : public TransportWorker {
 public:
  explicit TcpWorker(Reactor& reactor);
  ~TcpWorker() override;

  // The IPv6 wildcard listens on both families, or on IPv4 alone where there is no IPv6.
  Result<std::unique_ptr<LinkListener>> listen(const PathSpec& spec, const Address& local,
                                               AcceptHandler& accept_handler) override;
  Result<std::unique_ptr<Dial>> dial(const PathSpec& spec, const Address& local,
                                     const Address& remote, ByteView request,
                                     DialCallback callback) override;
  void encrypt(std::unique_ptr<Link>& link, const LinkSecrets& secrets) override;
  // Busy-polls one socket, which only speeds up what the reactor would do. That socket is out of
  // the reactor meanwhile, so a caller of poll() must call prepare_to_sleep() before it sleeps.
  bool poll() override;
  bool prepare_to_sleep() override;
  bool spinning() const;  // Whether poll() is reading a socket.

  // The two ends of a dial over a TCP socket that the application has already connected. Each
  // takes the socket, even when it fails, and the caller sets the time limit.
  Result<std::unique_ptr<Dial>> dial_over(Fd socket, ByteView request, DialCallback callback);
  // If no link results, `on_failed` is called once, from the poll, and may destroy the Dial. The
  // Dial may also be destroyed any time after AcceptHandler::on_link() has returned.
  Result<std::unique_ptr<Dial>> accept_over(Fd socket, AcceptHandler& accept_handler,
                                            std::function<void(Error)> on_failed);

  // Goes on with a dial that another listener has given to AcceptHandler::on_forward(), as if it
  // had arrived at a listener with `accept_handler`. The dial has ended when this returns.
  void answer(Fd socket, ByteView request, const Address& remote, AcceptHandler& accept_handler);

 private:
  std::unique_ptr<tcp::BufferPool> pool_;
};

// Its make_worker() returns a TcpWorker.
std::unique_ptr<Transport> make_tcp_transport();

}  // namespace dts::transport
