// Small calls on kernel sockets that several layers make.
#pragma once

#include <sys/socket.h>

#include "base/fd.h"
#include "dts/address.h"

namespace dts {

template <typename T>
bool set_option(const Fd& socket, int level, int name, const T& value) {
  return setsockopt(socket.get(), level, name, &value, sizeof value) == 0;
}

// Zero on failure.
template <typename T = int>
T get_option(const Fd& socket, int level, int name) {
  T value{};
  socklen_t size = sizeof value;
  getsockopt(socket.get(), level, name, &value, &size);
  return value;
}

// Empty on failure.
Address local_address(const Fd& socket);
Address remote_address(const Fd& socket);

// recvmsg() for a SOCK_SEQPACKET socket, but it reports the peer's hang-up only after every packet
// that the peer sent. It returns 0 for that hang-up, so packets must not be empty.
ssize_t receive_packet(const Fd& socket, msghdr& message, int flags);

}  // namespace dts
