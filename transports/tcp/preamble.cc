#include "transports/tcp/preamble.h"

#include <netinet/tcp.h>
#include <sys/epoll.h>

#include <optional>

#include "base/out_of_memory.h"
#include "transports/tcp/socket.h"
#include "transports/tcp/tcp_link.h"

namespace dts::transport::tcp {
namespace {

constexpr char kRequest = '?';
constexpr char kAccepted = '+';
constexpr char kRefused = '-';
constexpr char kRequestKinds[] = {kRequest, 0};
constexpr char kAnswerKinds[] = {kAccepted, kRefused, 0};

bool pending(const Result<bool>& step) { return step && !*step; }
bool complete(const Result<bool>& step) { return step && *step; }

// Writes the connect request and reads the reply. The caller of dial() owns it, and the worker's
// reactor runs it.
class TcpDial final : public Dial {
 public:
  TcpDial(BufferPool& pool, Fd socket, const Address& remote, DialCallback callback)
      : preamble_(pool, std::move(socket), remote, [this] { on_ready(); }),
        callback_(std::move(callback)) {}

  Result<> start(ByteView request) {
    preamble_.compose(kRequest, request);
    return preamble_.start(EPOLLOUT);
  }

  // No more data may be sent before the reply, so keepalive probes test the peer's host.
  bool host_answers() override {
    const Fd& socket = preamble_.socket();
    if (!std::exchange(keeps_alive_, true)) {
      set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, 1);
      set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, 1);
      set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
    }
    return is_answered(socket);
  }

 private:
  void on_ready() {
    auto outcome = catch_out_of_memory([this]() -> std::optional<Result<DialResult>> {
      Result<bool> step = preamble_.write();  // This also reports a failure to connect.
      if (complete(step)) step = preamble_.read(kAnswerKinds);
      if (pending(step)) return std::nullopt;
      return step ? conclude() : explain(step.error());
    });
    if (!outcome) return;
    preamble_.close();
    std::exchange(callback_, nullptr)(std::move(*outcome));
  }

  Result<DialResult> conclude() {
    const ByteView answer = preamble_.body();
    DialResult dialled{.answer = {answer.begin(), answer.end()}, .local = preamble_.local()};
    if (preamble_.kind() == kAccepted) {
      auto link = preamble_.become_link();
      if (!link) return link.error();
      dialled.link = std::move(*link);
    }
    return dialled;
  }

  // A socket that dials a free port of its own host can be given that port, and reach itself.
  Error explain(const Error& error) const {
    const Address& remote = preamble_.remote();
    return preamble_.local() == remote ? stream_error(remote, ECONNREFUSED) : error;
  }

  Preamble preamble_;
  DialCallback callback_;
  bool keeps_alive_ = false;
};

}  // namespace

Preamble::Preamble(BufferPool& pool, Fd socket, const Address& remote,
                   std::function<void()> on_ready)
    : pool_(pool),
      socket_(std::move(socket)),
      remote_(remote),
      watch_(pool.reactor, [on_ready = std::move(on_ready)](std::uint32_t) { on_ready(); }) {}

ByteView Preamble::encode(char kind, ByteView body, Buffer& buffer) {
  assert(!body.empty() && body.size() <= kRequestBytesMax);
  ByteWriter writer(buffer);
  writer.put_bytes(bytes_of(kMagic));
  writer.put(static_cast<std::uint8_t>(kind), static_cast<std::uint8_t>(body.size()));
  writer.put_bytes(body);
  return writer.written();
}

void Preamble::compose(char kind, ByteView body) { unwritten_ = encode(kind, body, outgoing_); }

void Preamble::assume_read(char kind, ByteView body) {
  incoming_size_ = encode(kind, body, incoming_).size();
}

Result<bool> Preamble::write() {
  if (unwritten_.empty()) return true;
  const ssize_t result = send(socket_.get(), unwritten_.data(), unwritten_.size(), MSG_NOSIGNAL);
  if (result < 0 && !try_again(errno)) return stream_error(remote_, errno);
  if (result > 0) unwritten_ = unwritten_.subspan(result);
  if (!unwritten_.empty()) watch_.change(EPOLLOUT);
  return unwritten_.empty();
}

Result<bool> Preamble::read(std::string_view allowed_kinds) {
  // The length byte reads as 0 until it has arrived.
  while (incoming_size_ < kHeadBytes + body().size()) {
    const std::size_t wanted = kHeadBytes + body().size() - incoming_size_;
    const ssize_t result = recv(socket_.get(), incoming_.data() + incoming_size_, wanted, 0);
    if (result < 0 && try_again(errno)) {
      watch_.change(EPOLLIN);
      return false;
    }
    if (result <= 0) return stream_error(remote_, result == 0 ? 0 : errno);
    incoming_size_ += result;

    const std::string_view got = text_of(ByteView(incoming_).first(incoming_size_));
    const std::size_t length = std::to_integer<std::size_t>(incoming_[kHeadBytes - 1]);
    if (!kMagic.starts_with(got.substr(0, kMagic.size()))) {
      return Error{Errc::kProtocol, remote_.to_string() + " does not speak dts"};
    }
    if (got.size() > kMagic.size() && allowed_kinds.find(kind()) == std::string_view::npos) {
      return Error{Errc::kProtocol, remote_.to_string() +
                                        " opened with the wrong kind of "
                                        "greeting; exactly one end must dial"};
    }
    if (got.size() >= kHeadBytes && (length == 0 || length > kRequestBytesMax)) {
      return Error{Errc::kProtocol, remote_.to_string() + " sent a greeting of impossible size"};
    }
  }
  return true;
}

char Preamble::kind() const { return static_cast<char>(incoming_[kMagic.size()]); }

ByteView Preamble::body() const {
  const auto length = std::to_integer<std::size_t>(incoming_[kHeadBytes - 1]);
  return ByteView(incoming_).subspan(kHeadBytes, length);
}

Address Preamble::local() const { return local_address(socket_); }

Result<std::unique_ptr<Link>> Preamble::become_link() {
  return make_link(pool_, take_socket(), remote_);
}

Fd Preamble::take_socket() {
  watch_.stop();
  return std::move(socket_);
}

Result<std::unique_ptr<Dial>> start_dial(BufferPool& pool, Fd socket, const Address& remote,
                                         ByteView request, DialCallback callback) {
  auto dial = std::make_unique<TcpDial>(pool, std::move(socket), remote, std::move(callback));
  if (const auto started = dial->start(request); !started) return started.error();
  return std::unique_ptr<Dial>(std::move(dial));
}

PreambleAcceptor::PreambleAcceptor(BufferPool& pool, Fd socket, const Address& remote,
                                   AcceptHandler& accept_handler, Callback callback)
    : preamble_(pool, std::move(socket), remote, [this] { proceed(/*may_wait=*/true); }),
      accept_handler_(accept_handler),
      callback_(std::move(callback)) {}

Result<> PreambleAcceptor::start() { return preamble_.start(EPOLLIN); }

// A socket that has sent nothing has room for the reply, so there is nothing to wait for.
void PreambleAcceptor::answer(ByteView request) {
  preamble_.assume_read(kRequest, request);
  proceed(/*may_wait=*/false);
}

void PreambleAcceptor::proceed(bool may_wait) {
  auto outcome = catch_out_of_memory([&]() -> std::optional<Result<>> {
    const Result<bool> step = advance();
    if (!pending(step)) return step ? Result<>() : step.error();
    if (may_wait) return std::nullopt;
    return Error{Errc::kTimedOut,
                 preamble_.remote().to_string() + " sent no connect request in time"};
  });
  if (!outcome) return;
  preamble_.close();
  std::exchange(callback_, nullptr)(std::move(*outcome));
}

// Returns whether the AcceptHandler has been given the link or the socket.
Result<bool> PreambleAcceptor::advance() {
  if (verdict_ == Verdict::kNone) {
    if (auto step = preamble_.read(kRequestKinds); !complete(step)) return step;
    const ConnectReply reply = accept_handler_.on_request(preamble_.body(), preamble_.remote());
    if (reply.forward) {
      accept_handler_.on_forward(preamble_.body(), preamble_.take_socket(), preamble_.remote());
      return true;
    }
    verdict_ = reply.accepted ? Verdict::kAccepted : Verdict::kRefused;
    preamble_.compose(reply.accepted ? kAccepted : kRefused, reply.bytes);
  }
  if (auto step = preamble_.write(); !complete(step)) return step;
  if (verdict_ == Verdict::kRefused) {
    return Error{Errc::kRefused,
                 "refused the connect request of " + preamble_.remote().to_string()};
  }
  const Address local = preamble_.local();
  auto link = preamble_.become_link();
  if (!link) return link.error();
  accept_handler_.on_link(preamble_.body(), std::move(*link), local, preamble_.remote());
  return true;
}

}  // namespace dts::transport::tcp
