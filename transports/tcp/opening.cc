#include "transports/tcp/opening.h"

#include <netinet/tcp.h>
#include <sys/epoll.h>

#include "base/out_of_memory.h"
#include "transports/tcp/socket.h"
#include "transports/tcp/socket_path.h"

namespace dts::transport::tcp {
namespace {

constexpr char kTicket = '?';
constexpr char kAccepted = '+';
constexpr char kRefused = '-';
constexpr char kTicketKinds[] = {kTicket, 0};
constexpr char kAnswerKinds[] = {kAccepted, kRefused, 0};

bool pending(const Result<bool>& step) { return step && !*step; }
bool complete(const Result<bool>& step) { return step && *step; }

class Dialler final : public Dial {
 public:
  Dialler(Shared& shared, Fd socket, const Address& remote, DialCallback callback)
      : opening_(shared, std::move(socket), remote, [this] { on_ready(); }),
        callback_(std::move(callback)) {}

  Result<> start(ByteView ticket) {
    opening_.compose(kTicket, ticket);
    return opening_.start(EPOLLOUT);
  }

  // The ticket is all that may be sent, so keepalive probes do the asking.
  bool host_answers() override {
    const Fd& socket = opening_.socket();
    if (!std::exchange(keeps_alive_, true)) {
      ip::set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, 1);
      ip::set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, 1);
      ip::set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
    }
    return is_answered(socket);
  }

 private:
  void on_ready() {
    Result<Dialled> outcome = Dialled{};
    try {
      Result<bool> step = opening_.write();  // This also reports a failure to connect.
      if (complete(step)) step = opening_.read(kAnswerKinds);
      if (pending(step)) return;
      outcome = step ? conclude() : explain(step.error());
    } catch (const std::bad_alloc&) {
      outcome = out_of_memory();
    }
    opening_.close();
    std::exchange(callback_, nullptr)(std::move(outcome));
  }

  Result<Dialled> conclude() {
    const ByteView answer = opening_.body();
    Dialled dialled{.answer = {answer.begin(), answer.end()}, .local = opening_.local()};
    if (opening_.kind() == kAccepted) {
      auto path = opening_.become_path();
      if (!path) return path.error();
      dialled.path = std::move(*path);
    }
    return dialled;
  }

  // A socket that dials a free port of its own host can be given that port, and reach itself.
  Error explain(const Error& error) const {
    const Address& remote = opening_.remote();
    return opening_.local() == remote ? stream_error(remote, ECONNREFUSED) : error;
  }

  Opening opening_;
  DialCallback callback_;
  bool keeps_alive_ = false;
};

}  // namespace

Opening::Opening(Shared& shared, Fd socket, const Address& remote, std::function<void()> on_ready)
    : shared_(shared),
      socket_(std::move(socket)),
      remote_(remote),
      watch_(shared.reactor, [on_ready = std::move(on_ready)](std::uint32_t) { on_ready(); }) {}

void Opening::compose(char kind, ByteView body) {
  assert(!body.empty() && body.size() <= kTicketBytesMax);
  ByteWriter writer(outgoing_);
  writer.put_bytes(bytes_of(kMagic));
  writer.put(static_cast<std::uint8_t>(kind), static_cast<std::uint8_t>(body.size()));
  writer.put_bytes(body);
  unwritten_ = writer.written();
}

Result<bool> Opening::write() {
  if (unwritten_.empty()) return true;
  const ssize_t result = send(socket_.get(), unwritten_.data(), unwritten_.size(), MSG_NOSIGNAL);
  if (result < 0 && !try_again(errno)) return stream_error(remote_, errno);
  if (result > 0) unwritten_ = unwritten_.subspan(result);
  if (!unwritten_.empty()) watch_.change(EPOLLOUT);
  return unwritten_.empty();
}

Result<bool> Opening::read(std::string_view allowed_kinds) {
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
    if (got.size() >= kHeadBytes && (length == 0 || length > kTicketBytesMax)) {
      return Error{Errc::kProtocol, remote_.to_string() + " sent a greeting of impossible size"};
    }
  }
  return true;
}

char Opening::kind() const { return static_cast<char>(incoming_[kMagic.size()]); }

ByteView Opening::body() const {
  const auto length = std::to_integer<std::size_t>(incoming_[kHeadBytes - 1]);
  return ByteView(incoming_).subspan(kHeadBytes, length);
}

Address Opening::local() const { return local_address(socket_); }

Result<std::unique_ptr<Path>> Opening::become_path() {
  watch_.stop();
  return make_path(shared_, std::move(socket_), remote_);
}

void Opening::close() {
  watch_.stop();
  socket_.reset();
}

Result<std::unique_ptr<Dial>> start_dial(Shared& shared, Fd socket, const Address& remote,
                                         ByteView ticket, DialCallback callback) {
  auto dialler = std::make_unique<Dialler>(shared, std::move(socket), remote, std::move(callback));
  if (const auto started = dialler->start(ticket); !started) return started.error();
  return std::unique_ptr<Dial>(std::move(dialler));
}

Acceptor::Acceptor(Shared& shared, Fd socket, const Address& remote, Gate& gate, Callback callback)
    : opening_(shared, std::move(socket), remote, [this] { on_ready(); }),
      gate_(gate),
      callback_(std::move(callback)) {}

Result<> Acceptor::start() { return opening_.start(EPOLLIN); }

void Acceptor::on_ready() {
  Result<> outcome;
  try {
    const Result<bool> step = advance();
    if (pending(step)) return;
    if (!step) outcome = step.error();
  } catch (const std::bad_alloc&) {
    outcome = out_of_memory();
  }
  finish(std::move(outcome));
}

void Acceptor::expire() {
  Result<> outcome = out_of_memory();
  if_memory_allows([&] {
    Result<bool> step = advance();
    if (pending(step)) {
      step = Error{Errc::kTimedOut, opening_.remote().to_string() + " sent no ticket in time"};
    }
    outcome = step ? Result<>() : step.error();
  });
  finish(std::move(outcome));
}

// Returns whether the gate has its path.
Result<bool> Acceptor::advance() {
  if (verdict_ == Verdict::kNone) {
    if (auto step = opening_.read(kTicketKinds); !complete(step)) return step;
    const Answer answer = gate_.on_ticket(opening_.body(), opening_.remote());
    verdict_ = answer.accepted ? Verdict::kAccepted : Verdict::kRefused;
    opening_.compose(answer.accepted ? kAccepted : kRefused, answer.bytes);
  }
  if (auto step = opening_.write(); !complete(step)) return step;
  if (verdict_ == Verdict::kRefused) {
    return Error{Errc::kRefused, "refused the ticket of " + opening_.remote().to_string()};
  }
  const Address local = opening_.local();
  auto path = opening_.become_path();
  if (!path) return path.error();
  gate_.on_path(opening_.body(), std::move(*path), local, opening_.remote());
  return true;
}

void Acceptor::finish(Result<> outcome) {
  opening_.close();
  std::exchange(callback_, nullptr)(std::move(outcome));
}

}  // namespace dts::transport::tcp
