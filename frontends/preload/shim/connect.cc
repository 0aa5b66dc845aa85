// connect(), and the error of a connect that has failed.
#include <netinet/tcp.h>
#include <poll.h>

#include <cstring>

#include "frontends/preload/shim/addresses.h"
#include "frontends/preload/shim/process.h"
#include "frontends/preload/shim/replace.h"

namespace dts::preload {
namespace {

// Whether the socket is neither connected nor connecting, and has no error to report.
bool is_unconnected(int fd) {
  std::uint8_t state = 0;  // The first field of tcp_info.
  if (!kernel::get_option(fd, IPPROTO_TCP, TCP_INFO, state) || state != TCP_CLOSE) return false;
  pollfd one{fd, 0, 0};
  timespec now{};
  return kernel::retry(SYS_ppoll, &one, 1, &now, 0, 0) >= 0 && (one.revents & POLLERR) == 0;
}

// The helper can fail a local socket's connect in one way only, by refusing it.
int true_error(int fd, int error) {
  const new_sockets::Entry* entry = new_sockets::find(fd);
  if (error != ECONNREFUSED || entry == nullptr || !entry->replaced) return error;
  Conversation conversation;
  const bool known = conversation.ask({.ask = control::Ask::kDescribe}, {fd});
  return known && conversation.reply().error != 0 ? conversation.reply().error : error;
}

// A local socket reaches only the helper, so another connect after a failed one needs a new socket.
bool renew(int fd, new_sockets::Entry& entry) {
  if (!process.may_renew) return false;
  const kernel::Fd fresh(kernel::call(SYS_socket, entry.family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (!fresh) return false;
  Conversation().ask({.ask = control::Ask::kRenew}, {fd, fresh.get()});
  entry.replaced = !replace_socket(fd, fresh.get(), &entry);
  return !entry.replaced;
}

// Starts the connect, if the helper is interested, and gives the socket to the helper if it wants
// it. Returns connect()'s negated error, or nothing if the caller should now call connect().
std::optional<long> start_connect(int fd, const sockaddr_in6& peer, socklen_t size,
                                  new_sockets::Entry* entry) {
  const long status = kernel::call(SYS_fcntl, fd, F_GETFL);
  const bool blocking = (status & O_NONBLOCK) == 0;
  Conversation conversation;
  if (!conversation.ask({.ask = control::Ask::kConnect,
                         .descriptor = fd,
                         .blocking = blocking,
                         .shared = entry == nullptr,
                         .address = peer},
                        {fd})) {
    return std::nullopt;
  }
  // The program makes this call and not the helper, so that the program's sandbox rules on it.
  if (blocking) kernel::call(SYS_fcntl, fd, F_SETFL, status | O_NONBLOCK);
  const long started = kernel::call(SYS_connect, fd, &peer, size);
  if (blocking) kernel::call(SYS_fcntl, fd, F_SETFL, status);
  const bool replaced =
      conversation.ask({.ask = control::Ask::kConnecting, .error = static_cast<int>(-started)}) &&
      take_local_socket(conversation, fd, entry);
  if (replaced) entry->replaced = true;
  const long result = replaced ? -EINPROGRESS : started;
  if (result == -EINPROGRESS && blocking) return std::nullopt;
  return result;
}

}  // namespace

DTS_WRAP(int, connect, int fd, const sockaddr* address, socklen_t size) {
  const auto peer = process.may_call_helper ? read_address(address, size) : std::nullopt;
  if (!peer) return libc::connect(fd, address, size);
  new_sockets::Entry* entry = new_sockets::find(fd);
  if (entry != nullptr && entry->replaced && is_unconnected(fd) && !renew(fd, *entry)) {
    return kernel::as_libc(-ECONNABORTED);
  }
  const bool is_ours = is_in_subnets(*peer) && is_unconnected(fd);
  if (is_ours) {
    const auto result = start_connect(fd, *peer, std::min<socklen_t>(size, sizeof *peer), entry);
    if (result) return kernel::as_libc(*result);
  }
  // On a socket that is connecting already, this waits for the outcome as the first call would
  // have.
  const int result = libc::connect(fd, address, size);
  if (result != 0) errno = is_ours && errno == EALREADY ? EINPROGRESS : true_error(fd, errno);
  return result;
}

DTS_WRAP(int, getsockopt, int fd, int level, int name, void* value, socklen_t* size) {
  const int result = libc::getsockopt(fd, level, name, value, size);
  if (result == 0 && level == SOL_SOCKET && name == SO_ERROR && *size == sizeof(int)) {
    int error = 0;
    std::memcpy(&error, value, sizeof error);
    error = true_error(fd, error);
    std::memcpy(value, &error, sizeof error);
  }
  return result;
}

}  // namespace dts::preload
