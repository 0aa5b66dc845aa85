#include "frontends/preload/shim/tcp.h"

#include <linux/sockios.h>
#include <linux/tcp.h>

#include <algorithm>
#include <climits>

#include "frontends/preload/shim/kernel.h"

namespace dts::preload {
namespace {

// From netinet/tcp.h, which conflicts with linux/tcp.h, the header that has tcp_info's byte counts.
constexpr int kEstablished = 1;
constexpr int kCloseWait = 8;

constexpr int kTriesMax = 64;
constexpr int kSendBufferBytes = 4 * kWindowBytes;

int queued(int fd, unsigned long request) {
  int bytes = 0;
  kernel::call(SYS_ioctl, fd, request, &bytes);
  return bytes;
}

// A packet can arrive between the system calls, so repeat them until the counters are the same
// twice in a row.
std::optional<Offsets> ask_offsets(int fd, bool connected_here, bool peer_may_have_ended) {
  tcp_info before{};
  tcp_info info{};
  for (int tries = 0; tries < kTriesMax; ++tries, before = info) {
    const int unread = tries == 0 ? 0 : queued(fd, SIOCINQ);
    const int unacknowledged = tries == 0 ? 0 : queued(fd, SIOCOUTQ);
    if (!kernel::get_option(fd, IPPROTO_TCP, TCP_INFO, info) ||
        (info.tcpi_state != kEstablished &&
         !(peer_may_have_ended && info.tcpi_state == kCloseWait))) {
      return std::nullopt;
    }
    if (tries != 0 && info.tcpi_bytes_acked == before.tcpi_bytes_acked &&
        (peer_may_have_ended || info.tcpi_bytes_received == before.tcpi_bytes_received)) {
      // The connecting end counts its SYN.
      return Offsets{info.tcpi_bytes_received - unread,
                     info.tcpi_bytes_acked + unacknowledged - (connected_here ? 1 : 0)};
    }
  }
  return std::nullopt;
}

Duration timeout_of(int fd, int name) {
  timeval time{};
  kernel::get_option(fd, SOL_SOCKET, name, time);
  const Duration timeout = kernel::to_duration({time.tv_sec, time.tv_usec * 1000});
  return timeout == Duration::zero() ? kForever : timeout;
}

int option_of(int fd, int level, int name) {
  int value = 0;
  kernel::get_option(fd, level, name, value);
  return value;
}

}  // namespace

void Options::read_blocking_mode(int fd) {
  blocks = (kernel::call(SYS_fcntl, fd, F_GETFL) & O_NONBLOCK) == 0;
  read_timeout = timeout_of(fd, SO_RCVTIMEO);
  write_timeout = timeout_of(fd, SO_SNDTIMEO);
}

std::optional<Endpoints> endpoints_of(int fd, bool connected_here) {
  Endpoints ends{.connected_here = connected_here};
  socklen_t local_size = sizeof(ends.local);
  socklen_t peer_size = sizeof(ends.peer);
  if (kernel::call(SYS_getpeername, fd, &ends.peer, &peer_size) != 0 ||
      kernel::call(SYS_getsockname, fd, &ends.local, &local_size) != 0 ||
      option_of(fd, SOL_SOCKET, SO_PROTOCOL) != IPPROTO_TCP) {
    return std::nullopt;
  }
  return ends;
}

std::optional<Offsets> offsets_of(int fd, bool connected_here) {
  if ((kernel::poll_now(fd) & POLLRDHUP) != 0) return std::nullopt;
  return ask_offsets(fd, connected_here, false);
}

bool needs_kernel(int level, int name) {
  if (level == IPPROTO_TCP) return name == TCP_ULP || name == TCP_INQ || name == TCP_REPAIR;
  return level == SOL_SOCKET &&
         (name == SO_RCVLOWAT || name == SO_PEEK_OFF || name == SO_ZEROCOPY ||
          name == SO_TIMESTAMP || name == SO_TIMESTAMPNS || name == SO_TIMESTAMPING ||
          name == SO_ATTACH_FILTER || name == SO_ATTACH_BPF);
}

bool needs_kernel(int fd) {
  return option_of(fd, SOL_SOCKET, SO_RCVLOWAT) > 1 || option_of(fd, IPPROTO_TCP, TCP_INQ) != 0 ||
         option_of(fd, SOL_SOCKET, SO_ZEROCOPY) != 0 ||
         option_of(fd, SOL_SOCKET, SO_TIMESTAMPING) != 0 ||
         (kernel::call(SYS_fcntl, fd, F_GETFL) & O_ASYNC) != 0;
}

void TcpSocket::set_reset_on_close(bool enabled) {
  kernel::set_option(fd_, SOL_SOCKET, SO_LINGER, enabled ? linger{1, 0} : options_.lingers);
}

std::optional<std::uint64_t> TcpSocket::written() {
  const auto offsets = ask_offsets(fd_, connected_here_, true);
  return offsets ? std::optional(offsets->written) : std::nullopt;
}

std::size_t TcpSocket::unread() { return queued(fd_, SIOCINQ); }

std::optional<std::size_t> TcpSocket::write(ByteView bytes) {
  // A send() would consume the pending error, which the program must see.
  if ((kernel::poll_now(fd_) & (POLLERR | POLLHUP)) != 0) return std::nullopt;
  const auto send = [&] {
    return kernel::call(SYS_sendto, fd_, bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL, 0,
                        0);
  };
  long sent = send();
  if (sent == -EAGAIN) {
    // The peer's program may not read until much later, so the whole window has to fit now.
    const int buffer = option_of(fd_, SOL_SOCKET, SO_SNDBUF);
    const int low_water = option_of(fd_, IPPROTO_TCP, TCP_NOTSENT_LOWAT);
    int locks = 0;
    const bool has_locks = kernel::get_option(fd_, SOL_SOCKET, SO_BUF_LOCK, locks);
    if (buffer < kSendBufferBytes) kernel::set_option(fd_, SOL_SOCKET, SO_SNDBUF, kSendBufferBytes);
    kernel::set_option(fd_, IPPROTO_TCP, TCP_NOTSENT_LOWAT, INT_MAX);
    sent = send();
    kernel::set_option(fd_, IPPROTO_TCP, TCP_NOTSENT_LOWAT, low_water);
    if (buffer < kSendBufferBytes) kernel::set_option(fd_, SOL_SOCKET, SO_SNDBUF, buffer / 2);
    if (has_locks) kernel::set_option(fd_, SOL_SOCKET, SO_BUF_LOCK, locks);
  }
  if (sent < 0 && sent != -EAGAIN) return std::nullopt;
  return std::max(sent, 0L);
}

void TcpSocket::shut_down(bool reading, bool writing) {
  if (writing) kernel::call(SYS_shutdown, fd_, SHUT_WR);
  if (reading) kernel::call(SYS_shutdown, fd_, SHUT_RD);
}

// Connecting to AF_UNSPEC resets the connection even if other descriptors refer to the socket.
// After the shutdown, the socket behaves like one that the peer has reset.
void TcpSocket::reset() {
  if ((kernel::poll_now(fd_) & POLLERR) != 0) return;
  const sockaddr nowhere{.sa_family = AF_UNSPEC};
  kernel::call(SYS_connect, fd_, &nowhere, sizeof(nowhere));
  kernel::call(SYS_shutdown, fd_, SHUT_RDWR);
}

}  // namespace dts::preload
