#include "frontends/preload/shim/options.h"

#include <linux/sockios.h>

#include <cstring>

#include "frontends/preload/shim/borrow.h"
#include "frontends/preload/shim/descriptors.h"
#include "frontends/preload/shim/io_thread.h"

namespace dts::preload {
namespace {

constexpr const char* kKernelOnlyOption = "it has an option that only the kernel can serve";

// Runs `use(upgrade)` under the lock if `fd` is borrowed, and returns whether it was.
template <typename Use>
bool with_borrowed(int fd, Use use) {
  Socket* socket = table::find<Socket>(fd);
  if (socket == nullptr || !socket->diverted()) return false;
  enter_and_prepare(*socket, false);
  const ShimLock guard;
  sync_with_stream(*socket);
  if (socket->state.stage != Socket::Stage::kBorrowed) return false;
  use(*socket->state.upgrade);
  sync_with_stream(*socket);
  return true;
}

int after_blocking_change(int fd, int result) {
  if (result == 0)
    with_borrowed(fd, [&](Upgrade& upgrade) { upgrade.options.read_blocking_mode(fd); });
  return result;
}

bool is_internal_fd(int fd) {
  if (table::find<InternalFd>(fd) == nullptr) return false;
  errno = EBADF;
  return true;
}

}  // namespace

int get_option(int fd, int level, int name, void* value, socklen_t* size) {
  const int result = libc::getsockopt(fd, level, name, value, size);
  if (result == 0 && level == SOL_SOCKET && (name == SO_LINGER || name == SO_KEEPALIVE)) {
    with_borrowed(fd, [&](const Upgrade& upgrade) {
      const Options& options = upgrade.options;
      std::memcpy(
          value,
          name == SO_LINGER ? static_cast<const void*>(&options.lingers) : &options.keeps_alive,
          *size);
    });
  }
  return result;
}

int set_option(int fd, int level, int name, const void* value, socklen_t size) {
  if (table::find<Socket>(fd) == nullptr) return libc::setsockopt(fd, level, name, value, size);
  if (needs_kernel(level, name)) hand_back_for_good(fd, kKernelOnlyOption);
  if (level == SOL_SOCKET && value != nullptr) {
    if (name == SO_KEEPALIVE && size >= sizeof(int) && with_borrowed(fd, [&](Upgrade& upgrade) {
          upgrade.options.keeps_alive = *static_cast<const int*>(value) != 0;
        })) {
      return 0;
    }
    if (name == SO_LINGER && size >= sizeof(linger) && with_borrowed(fd, [&](Upgrade& upgrade) {
          const auto& wanted = *static_cast<const linger*>(value);
          linger& lingers = upgrade.options.lingers;
          lingers = wanted.l_onoff != 0 ? linger{1, wanted.l_linger} : linger{0, lingers.l_linger};
          if (!upgrade.stream->resets_on_close()) upgrade.tcp_socket(fd).set_reset_on_close(false);
        })) {
      return 0;
    }
  }
  const int result = libc::setsockopt(fd, level, name, value, size);
  const bool is_timeout = level == SOL_SOCKET && (name == SO_RCVTIMEO || name == SO_SNDTIMEO);
  return is_timeout ? after_blocking_change(fd, result) : result;
}

int control_file(int fd, int command, void* argument) {
  if (table::at(fd) == nullptr) return libc::fcntl(fd, command, argument);
  if (is_internal_fd(fd)) return -1;
  if (command == F_DUPFD || command == F_DUPFD_CLOEXEC) {
    const int copy = before_copy(fd, -1) ? libc::fcntl(fd, command, argument) : -1;
    after_copy(fd, copy);
    return copy;
  }
  if (command != F_SETFL) return libc::fcntl(fd, command, argument);
  if ((reinterpret_cast<long>(argument) & O_ASYNC) != 0) hand_back_for_good(fd, kKernelOnlyOption);
  return after_blocking_change(fd, libc::fcntl(fd, command, argument));
}

int control_device(int fd, unsigned long request, void* argument) {
  if (table::find<Socket>(fd) == nullptr) return libc::ioctl(fd, request, argument);
  if (request == FIOASYNC) hand_back_for_good(fd, kKernelOnlyOption);
  if ((request == SIOCINQ || request == SIOCOUTQ) && argument != nullptr &&
      with_borrowed(fd, [&](const Upgrade& upgrade) {
        const BorrowedStream& stream = *upgrade.stream;
        int& bytes = *static_cast<int*>(argument) = 0;
        if (request == SIOCOUTQ) {
          kernel::call(SYS_ioctl, fd, request, &bytes);
          bytes += static_cast<int>(stream.unsent());
        } else if (stream.reading() != BorrowedStream::Route::kWait) {
          const std::size_t left = stream.kernel_read_max();
          const std::size_t there = left != 0 ? std::min(upgrade.tcp_socket(fd).unread(), left) : 0;
          bytes = static_cast<int>(there + (there == left ? stream.held() : 0));
        }
      })) {
    return 0;
  }
  const int result = libc::ioctl(fd, request, argument);
  return request == FIONBIO ? after_blocking_change(fd, result) : result;
}

int shut_down(int fd, int how) {
  Socket* socket = table::find<Socket>(fd);
  if (socket == nullptr || how < SHUT_RD || how > SHUT_RDWR) return libc::shutdown(fd, how);
  while (true) {
    // Enter the socket as for a read, or it could be borrowed just before the kernel shuts it.
    if (socket->enter() || !socket->diverted()) {
      const int result = libc::shutdown(fd, how);
      socket->leave();
      return result;
    }
    socket->leave();
    bool broken = false;
    bool over = false;
    const bool served = with_borrowed(fd, [&](Upgrade& upgrade) {
      BorrowedStream& stream = *upgrade.stream;
      over = stream.write_ended() && stream.peer_ended();
      TcpSocket kernel_socket = upgrade.tcp_socket(fd);
      // The I/O thread may not have seen a reset yet.
      if ((kernel::poll_now(fd) & POLLHUP) != 0) stream.on_kernel_events(POLLHUP, kernel_socket);
      if (stream.phase() < BorrowedStream::Phase::kDraining)
        stream.shut_down(how != SHUT_WR, how != SHUT_RD, kernel_socket);
      broken = stream.phase() >= BorrowedStream::Phase::kDraining;
    });
    if (served && !broken) return static_cast<int>(kernel::as_libc(over ? -ENOTCONN : 0));
    if (broken || socket->diverted()) return libc::shutdown(fd, how);
  }
}

}  // namespace dts::preload
