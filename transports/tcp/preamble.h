// How a TCP stream opens: a connect request one way, a reply the other, and then frames.
//
// Each is "dts1", a kind ('?' request, '+' accepted, '-' refused), a length byte of 1 to
// kRequestBytesMax, and that many bytes.
#pragma once

#include <array>
#include <functional>
#include <string_view>

#include "base/fd.h"
#include "transports/tcp/buffers.h"
#include "transports/transport.h"

namespace dts::transport::tcp {

// A socket that writes one of those messages and reads one. It reads no further, since frames
// follow. A TcpDial or a PreambleAcceptor owns it, on the worker's thread.
class Preamble {
 public:
  Preamble(BufferPool& pool, Fd socket, const Address& remote, std::function<void()> on_ready);

  Result<> start(std::uint32_t epoll_events) { return watch_.start(socket_.get(), epoll_events); }
  void compose(char kind, ByteView body);
  // Takes `body` as the message that has been read, because another Preamble has read it.
  void assume_read(char kind, ByteView body);
  // Each returns whether its message is complete. If not, `on_ready` is called when it can go on.
  Result<bool> write();
  Result<bool> read(std::string_view allowed_kinds);

  char kind() const;
  ByteView body() const;
  const Fd& socket() const { return socket_; }
  Address local() const;
  const Address& remote() const { return remote_; }

  Result<std::unique_ptr<Link>> become_link();
  Fd take_socket();
  void close() { take_socket(); }

 private:
  static constexpr std::string_view kMagic = "dts1";
  static constexpr std::size_t kHeadBytes = kMagic.size() + 2;
  using Buffer = std::array<std::byte, kHeadBytes + kRequestBytesMax>;

  static ByteView encode(char kind, ByteView body, Buffer& buffer);

  BufferPool& pool_;
  Fd socket_;
  Address remote_;
  Watch watch_;
  Buffer outgoing_{};
  ByteView unwritten_;
  Buffer incoming_{};
  std::size_t incoming_size_ = 0;
};

// The dialling end. `socket` may still be connecting.
Result<std::unique_ptr<Dial>> start_dial(BufferPool& pool, Fd socket, const Address& remote,
                                         ByteView request, DialCallback callback);

// The accepting end: reads the request, asks the AcceptHandler, replies, and hands over the link. A
// listener or the caller of accept_over() owns it, and the worker's reactor runs it.
class PreambleAcceptor final : public Dial {
 public:
  // Called once, after AcceptHandler::on_link() or on_forward(), or in their place. It may destroy
  // the acceptor.
  using Callback = std::function<void(Result<>)>;

  PreambleAcceptor(BufferPool& pool, Fd socket, const Address& remote,
                   AcceptHandler& accept_handler, Callback callback);

  Result<> start();
  // Ends it now, but reads first: the request may have come while this process was not running.
  void expire() { proceed(/*may_wait=*/false); }
  // Ends it now, for a forwarded socket whose request has been read.
  void answer(ByteView request);

 private:
  enum class Verdict { kNone, kAccepted, kRefused };

  void proceed(bool may_wait);
  Result<bool> advance();

  Preamble preamble_;
  AcceptHandler& accept_handler_;
  Callback callback_;
  Verdict verdict_ = Verdict::kNone;
};

}  // namespace dts::transport::tcp
