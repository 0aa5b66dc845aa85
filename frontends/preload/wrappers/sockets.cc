// The wrappers that make, change, copy and close descriptors.
#include <linux/close_range.h>
#include <netinet/in.h>

#include <algorithm>
#include <climits>
#include <cstdarg>
#include <cstring>

#include "frontends/preload/shim/descriptors.h"
#include "frontends/preload/shim/options.h"
#include "frontends/preload/shim/shim_lock.h"
#include "frontends/preload/wrappers/wrap.h"

namespace dts::preload {
namespace {

// The shim needs the peer's address even when the program does not.
template <typename Real>
int accept_with(sockaddr* peer, socklen_t* peer_size, Real real) {
  if (is_own_call() || (peer != nullptr && (peer_size == nullptr || *peer_size > INT_MAX))) {
    return real(peer, peer_size);
  }
  sockaddr_storage own;
  own.ss_family = AF_UNSPEC;
  socklen_t own_size = sizeof(own);
  const int fd = real(reinterpret_cast<sockaddr*>(&own), &own_size);
  if (fd < 0) return fd;
  if (peer != nullptr) {
    std::memcpy(peer, &own, std::min(*peer_size, own_size));
    *peer_size = own_size;
  }
  on_accept(fd, own);
  return fd;
}

template <typename Real>
int copy(int from, int to, Real real) {
  if (!before_copy(from, to)) return fail(EBADF);
  const int result = real();
  after_copy(from, result);
  return result;
}

}  // namespace

DTS_WRAP(int, socket, int domain, int type, int protocol) {
  const int fd = libc::socket(domain, type, protocol);
  if ((domain == AF_INET || domain == AF_INET6) && (protocol == 0 || protocol == IPPROTO_TCP) &&
      (type & ~(SOCK_NONBLOCK | SOCK_CLOEXEC)) == SOCK_STREAM) {
    on_socket(fd);
  }
  return fd;
}
DTS_WRAP(int, connect, int fd, const sockaddr* peer, socklen_t size) {
  if (peer != nullptr && size >= sizeof(peer->sa_family) && peer->sa_family == AF_UNSPEC) {
    hand_back_for_good(fd, "the program disconnected it");
  }
  const int result = libc::connect(fd, peer, size);
  if (result == 0 || errno == EINPROGRESS || errno == EINTR) on_connect(fd, peer, size);
  return result;
}
DTS_WRAP(int, listen, int fd, int backlog) {
  const int result = libc::listen(fd, backlog);
  if (result == 0) on_listen(fd);
  return result;
}
DTS_WRAP(int, accept, int fd, sockaddr* peer, socklen_t* size) {
  return accept_with(peer, size,
                     [&](sockaddr* to, socklen_t* room) { return libc::accept(fd, to, room); });
}
DTS_WRAP(int, accept4, int fd, sockaddr* peer, socklen_t* size, int flags) {
  return accept_with(peer, size, [&](sockaddr* to, socklen_t* room) {
    return libc::accept4(fd, to, room, flags);
  });
}

DTS_WRAP(int, getsockopt, int fd, int level, int name, void* value, socklen_t* size) {
  return get_option(fd, level, name, value, size);
}
DTS_WRAP(int, setsockopt, int fd, int level, int name, const void* value, socklen_t size) {
  return set_option(fd, level, name, value, size);
}
DTS_WRAP(int, fcntl, int fd, int command, ...) {
  va_list arguments;
  va_start(arguments, command);
  void* argument = va_arg(arguments, void*);
  va_end(arguments);
  return control_file(fd, command, argument);
}
DTS_ALIAS(fcntl64, fcntl);
DTS_WRAP(int, ioctl, int fd, unsigned long request, ...) {
  va_list arguments;
  va_start(arguments, request);
  void* argument = va_arg(arguments, void*);
  va_end(arguments);
  return control_device(fd, request, argument);
}
DTS_WRAP(int, shutdown, int fd, int how) { return shut_down(fd, how); }

DTS_WRAP(int, dup, int from) {
  return copy(from, -1, [&] { return libc::dup(from); });
}
DTS_WRAP(int, dup2, int from, int to) {
  return copy(from, to, [&] { return libc::dup2(from, to); });
}
DTS_WRAP(int, dup3, int from, int to, int flags) {
  const auto real = [&] { return libc::dup3(from, to, flags); };
  return (flags & ~O_CLOEXEC) != 0 ? real() : copy(from, to, real);
}

DTS_WRAP(int, close, int fd) { return before_close(fd) ? libc::close(fd) : fail(EBADF); }
DTS_WRAP(int, close_range, unsigned first, unsigned last, int flags) {
  if ((flags & ~CLOSE_RANGE_UNSHARE) != 0) return libc::close_range(first, last, flags);
  // Find out whether the kernel has close_range() before changing the shim's table.
  if (libc::close_range(UINT_MAX, UINT_MAX, flags) != 0) return -1;
  return close_all_between(
      first, last, [](unsigned from, unsigned to) { return libc::close_range(from, to, 0); });
}
DTS_WRAP(void, closefrom, int first) {
  close_all_between(std::max(first, 0), UINT_MAX, [](unsigned from, unsigned to) {
    if (to == UINT_MAX) {
      libc::closefrom(static_cast<int>(from));
    } else if (libc::close_range(from, to, 0) != 0) {
      for (; from <= to; ++from) kernel::call(SYS_close, from);
    }
    return 0;
  });
}

}  // namespace dts::preload
