// listen() and accept().
#include <netinet/tcp.h>

#include "frontends/preload/shim/addresses.h"
#include "frontends/preload/shim/process.h"
#include "frontends/preload/shim/replace.h"

namespace dts::preload {
namespace {

bool is_active() { return process.may_call_helper && process.settings.subnet_count != 0; }

bool is_tcp(int fd) {
  std::uint8_t state = 0;  // The first field of tcp_info.
  return kernel::get_option(fd, IPPROTO_TCP, TCP_INFO, state);
}

std::optional<sockaddr_in6> peer_of(int fd) {
  sockaddr_in6 peer{};
  socklen_t size = sizeof peer;
  if (kernel::call(SYS_getpeername, fd, &peer, &size) != 0) return std::nullopt;
  return read_address(reinterpret_cast<const sockaddr*>(&peer), size);
}

bool may_be_stand_in(const sockaddr_in6& peer) {
  if (peer.sin6_family == AF_INET6 && IN6_IS_ADDR_LOOPBACK(&peer.sin6_addr)) {
    return process.settings.has_ipv6_subnet;
  }
  return ipv4_of(peer) == control::kStandInSource;
}

// `accept` is the program's own call.
template <typename Accept>
int accept_connection(int listener, sockaddr* address, socklen_t* size, Accept accept) {
  const socklen_t room = address != nullptr && size != nullptr ? *size : 0;
  const int fd = accept();
  if (fd < 0 || !is_active()) return fd;
  const auto peer = room != 0 && *size <= room ? read_address(address, *size) : peer_of(fd);
  if (!peer || !(is_in_subnets(*peer) || may_be_stand_in(*peer))) return fd;

  Conversation conversation;
  if (conversation.ask({.ask = control::Ask::kAccept, .descriptor = fd}, {fd, listener}) &&
      take_local_socket(conversation, fd, nullptr)) {
    if (address != nullptr) write_address(conversation.reply().peer, address, room, size);
  } else if (ipv4_of(*peer) == control::kStandInSource) {
    kernel::call(SYS_close, fd);
    return kernel::as_libc(-ECONNABORTED);
  }
  return fd;
}

}  // namespace

// The helper must answer for the port before the first client can connect. A socket that is not
// bound yet has no port until listen() picks one, so no client knows it.
DTS_WRAP(int, listen, int fd, int backlog) {
  if (!is_active() || !is_tcp(fd)) return libc::listen(fd, backlog);
  const auto announce = [fd] { return Conversation().ask({.ask = control::Ask::kListen}, {fd}); };
  const bool announced = announce();
  const int result = libc::listen(fd, backlog);
  if (result == 0 && !announced) announce();
  return result;
}

DTS_WRAP(int, accept, int listener, sockaddr* address, socklen_t* size) {
  return accept_connection(listener, address, size,
                           [&] { return libc::accept(listener, address, size); });
}

DTS_WRAP(int, accept4, int listener, sockaddr* address, socklen_t* size, int flags) {
  return accept_connection(listener, address, size,
                           [&] { return libc::accept4(listener, address, size, flags); });
}

}  // namespace dts::preload
