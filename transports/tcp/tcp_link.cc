#include "transports/tcp/tcp_link.h"

#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <array>

#include "base/out_of_memory.h"
#include "transports/frame_stream.h"
#include "transports/ip/binding.h"
#include "transports/tcp/socket.h"

namespace dts::transport::tcp {
namespace {

using namespace std::chrono_literals;

// From this size on, copying a payload costs more than a system call of its own.
constexpr std::size_t kLargeBytes = 16 << 10;
// Small frames are written without a flush() once this many bytes wait.
constexpr std::size_t kBatchBytesMax = 64 << 10;
// How much is read past a large payload that goes straight into place: the next header, and little
// of its payload.
constexpr std::size_t kLookaheadBytes = 4 << 10;
// A wake-up starts no further read after this many bytes, so that other links get their turn.
constexpr std::size_t kTurnBytes = 256 << 10;

constexpr Duration kLingerMax = 200ms;
constexpr Duration kLingerCheckInterval = 1ms;  // No event announces an acknowledgement.

// Frames on a non-blocking socket. Small frames are batched in output_, and large payloads go
// straight between the kernel and the caller's memory. Its owner and thread are as for any Link.
class TcpLink final : public StreamLink, private BusyPoll::Socket {
 public:
  TcpLink(BufferPool& pool, Fd socket, const Address& remote)
      : pool_(pool),
        socket_(std::move(socket)),
        remote_(remote),
        output_(pool.spare),
        watch_(pool.reactor, [this](std::uint32_t events) { on_ready(events); }),
        timer_(pool.reactor, [this] { on_timer(); }) {}
  ~TcpLink() override { pool_.busy_poll.forget(*this); }

  Result<> start() { return watch_.start(socket_.get(), EPOLLIN); }

  LinkCaps caps() const override {
    return {.payload_bytes_max = kPayloadBytesMax, .fences_at_once = true};
  }
  void set_handler(LinkHandler& handler) override {
    handler_ = &handler;
    reader_.set_handler(handler);
  }
  bool takes_frame() override {
    if (state_ != State::kOpen) [[unlikely]]
      owes_writable_ = true;
    return state_ == State::kOpen;
  }
  bool send(ByteView header, ByteView payload) override;
  ByteSpan frame_room(std::size_t size) override {
    return state_ == State::kOpen && size < kLargeBytes ? output_.room_for(size) : ByteSpan();
  }
  void commit_frames(std::size_t size) override {
    output_.extend(size);
    if (output_.bytes().size() >= kBatchBytesMax) transmit();
  }
  void flush() override {
    if (state_ == State::kOpen && !output_.empty()) transmit();
  }
  bool host_answers() const override { return is_answered(socket_); }
  bool all_acked() const override {
    return state_ == State::kOpen && output_.empty() && unacknowledged() == 0;
  }
  void set_drop_input(bool drop_input) override {
    // The kernel then drops every packet whose TTL is below 255, which is all of them. A socket
    // filter would need privileges.
    const int hops_min = drop_input ? 255 : 0;
    ::setsockopt(socket_.get(), IPPROTO_IP, IP_MINTTL, &hops_min, sizeof(hops_min));
    ::setsockopt(socket_.get(), IPPROTO_IPV6, IPV6_MINHOPCOUNT, &hops_min, sizeof(hops_min));
  }
  void fence(FenceWhen when) override;

 private:
  enum class State {
    kOpen,
    kBlocked,      // The kernel is full, and output_ holds what it did not take.
    kWriteFailed,  // Delivering what had arrived, before reporting write_error_.
    kFailed,
    kFinishing,  // Fenced after a flush, and still writing output_.
    kLingering,  // Fenced after a flush, and waiting for the peer's host to acknowledge.
    kClosed,
  };

  int unacknowledged() const {
    int bytes = 0;
    ioctl(socket_.get(), SIOCOUTQ, &bytes);
    return bytes;
  }
  int write(ByteView tail);
  void transmit(ByteView tail = {});

  void on_ready(std::uint32_t events);
  bool read_directly() override { return receive(); }
  void update_watch() override;
  bool receive();
  void fail(const Error& error);

  void linger();
  void close();
  void on_timer();

  BufferPool& pool_;
  Fd socket_;  // Before watch_, which must stop first.
  Address remote_;
  LinkHandler* handler_ = nullptr;
  FrameReader reader_;
  Output output_;
  State state_ = State::kOpen;
  bool owes_writable_ = false;
  int write_error_ = 0;
  TimePoint linger_until_;
  Watch watch_;
  Timer timer_;
};

bool TcpLink::send(ByteView header, ByteView payload) {
  assert(!header.empty() && header.size() <= kHeaderBytesMax && payload.size() <= kPayloadBytesMax);
  if (!takes_frame()) return false;
  const bool large = payload.size() >= kLargeBytes;
  output_.put_frame(header, payload, !large);
  if (large) {
    transmit(payload);
  } else if (output_.bytes().size() >= kBatchBytesMax) {
    transmit();
  }
  return true;
}

// Offers output_ and then `tail` to the kernel, and leaves the rest of both in output_. Returns 0,
// or the errno that ended the stream.
int TcpLink::write(ByteView tail) {
  const ByteView head = output_.bytes();
  std::array parts{ip::to_iovec(head), ip::to_iovec(tail)};
  const msghdr message{.msg_iov = parts.data(), .msg_iovlen = parts.size()};
  const ssize_t result = tail.empty()
                             ? ::send(socket_.get(), head.data(), head.size(), MSG_NOSIGNAL)
                             : sendmsg(socket_.get(), &message, MSG_NOSIGNAL);
  if (result < 0 && !try_again(errno)) [[unlikely]]
    return errno;
  const std::size_t written = std::max<ssize_t>(result, 0);
  const std::size_t from_head = std::min(written, head.size());
  output_.consume(from_head);
  tail = tail.subspan(written - from_head);
  if (tail.empty()) return 0;
  try {
    ByteWriter(output_.extend(tail.size())).put_bytes(tail);
  } catch (const std::bad_alloc&) {
    shutdown(socket_.get(), SHUT_WR);  // Nothing may follow a frame that is cut short.
    throw;
  }
  return 0;
}

void TcpLink::transmit(ByteView tail) {
  write_error_ = write(tail);
  if (write_error_ != 0) [[unlikely]] {
    // The socket now polls readable, and yields what had arrived and then its end.
    shutdown(socket_.get(), SHUT_RDWR);
    output_.clear();
    state_ = State::kWriteFailed;
  } else {
    state_ = output_.empty() ? State::kOpen : State::kBlocked;
  }
  update_watch();
}

void TcpLink::update_watch() {
  watch_.change((pool_.busy_poll.holds(*this) ? 0U : EPOLLIN) |
                (state_ == State::kBlocked ? EPOLLOUT : 0U));
}

void TcpLink::on_ready(std::uint32_t events) {
  if (state_ == State::kFinishing || state_ == State::kLingering) [[unlikely]]
    return linger();
  if ((events & (EPOLLIN | EPOLLERR | EPOLLHUP)) != 0) {
    pool_.busy_poll.on_input(*this, pool_.reactor.now());
    receive();
  }
  if ((events & EPOLLOUT) != 0 && state_ == State::kBlocked) {
    transmit();
    if (state_ == State::kOpen && std::exchange(owes_writable_, false)) handler_->on_writable();
  }
}

// Returns whether it called the handler.
bool TcpLink::receive() try {
  for (std::size_t total = 0; total < kTurnBytes;) {
    ByteSpan scratch(pool_.scratch.data.get(), pool_.scratch.size);
    ByteSpan target = reader_.receive_buffer();
    ssize_t result = 0;
    if (target.size() < kLargeBytes) {
      target = {};
      result = recv(socket_.get(), scratch.data(), scratch.size(), 0);
    } else {
      scratch = scratch.first(kLookaheadBytes);
      std::array parts{ip::to_iovec(target), ip::to_iovec(scratch)};
      msghdr message{.msg_iov = parts.data(), .msg_iovlen = parts.size()};
      result = recvmsg(socket_.get(), &message, 0);
    }
    if (result <= 0) [[unlikely]] {
      const int error_number = result == 0 ? 0 : errno;
      if (try_again(error_number)) return total != 0;
      Error error = stream_error(remote_, write_error_ != 0 ? write_error_ : error_number);
      // On an open connection, ECONNREFUSED comes from a firewall's ICMP message, and says nothing
      // about the peer.
      if (error.code == Errc::kRefused) error.code = Errc::kUnreachable;
      fail(error);
      break;
    }

    const std::size_t size = result;
    const std::size_t landed = std::min(size, target.size());
    if (landed != 0) reader_.landed(landed);
    if (!reader_.feed(scratch.first(size - landed))) [[unlikely]] {
      fail({Errc::kProtocol, remote_.to_string() + " sent a frame with impossible sizes"});
      break;
    }
    if (size < target.size() + scratch.size()) break;  // Another read would find nothing.
    total += size;
  }
  return true;
} catch (const std::bad_alloc&) {
  fail(out_of_memory());
  return true;
}

void TcpLink::fail(const Error& error) {
  state_ = State::kFailed;
  pool_.busy_poll.forget(*this);
  watch_.stop();
  output_.clear();
  handler_->on_failed(error);
}

void TcpLink::fence(FenceWhen when) {
  if (state_ == State::kClosed) return;
  pool_.busy_poll.forget(*this);
  if (when == FenceWhen::kNow || state_ == State::kWriteFailed || state_ == State::kFailed) {
    watch_.stop();
    pool_.resets.reset(std::move(socket_));
    close();
  } else if (state_ == State::kOpen || state_ == State::kBlocked) {
    state_ = State::kFinishing;
    linger_until_ = Clock::now() + kLingerMax;  // Outside a poll, the reactor's time may be old.
    linger();
  }
}

// A socket that is closed with input unread, or that gets more afterwards, resets the connection
// and drops its output. So it stays open, discarding input, until the peer's host has everything.
void TcpLink::linger() {
  if (!output_.empty() && write({}) != 0) return close();
  if (state_ == State::kFinishing && output_.empty()) {
    shutdown(socket_.get(), SHUT_WR);
    state_ = State::kLingering;
  }
  const Block& scratch = pool_.scratch;
  for (std::size_t total = 0; total < kTurnBytes; total += scratch.size) {
    const ssize_t result = recv(socket_.get(), scratch.data.get(), scratch.size, MSG_TRUNC);
    if (result < 0 && try_again(errno)) break;
    if (result <= 0) return close();
  }
  // The count includes the FIN, whose acknowledgement does not matter.
  const TimePoint now = pool_.reactor.now();
  if ((state_ == State::kLingering && unacknowledged() <= 1) || now >= linger_until_)
    return close();
  watch_.change(output_.empty() ? EPOLLIN : EPOLLIN | EPOLLOUT);
  timer_.arm(now + kLingerCheckInterval);
}

void TcpLink::close() {
  state_ = State::kClosed;
  watch_.stop();
  socket_.reset();
  output_.clear();
  timer_.arm(pool_.reactor.now());
}

void TcpLink::on_timer() {
  if (state_ == State::kClosed) return handler_->on_fenced();
  linger();
}

}  // namespace

Result<std::unique_ptr<Link>> make_link(BufferPool& pool, Fd socket, const Address& remote) {
  auto link = std::make_unique<TcpLink>(pool, std::move(socket), remote);
  if (const auto started = link->start(); !started) return started.error();
  return std::unique_ptr<Link>(std::move(link));
}

}  // namespace dts::transport::tcp
