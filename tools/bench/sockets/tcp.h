// Plain blocking TCP over IPv4. Any failure ends the program, and so does the end of a stream.
#pragma once

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <cstdlib>
#include <span>

#include "tools/bench/require.h"

namespace dts::bench {

inline sockaddr_in address_of(const char* host, const char* port) {
  sockaddr_in address{.sin_family = AF_INET, .sin_port = htons(std::atoi(port))};
  errno = EINVAL;
  require_call(inet_pton(AF_INET, host, &address.sin_addr) == 1, host);
  return address;
}

// Fills in the port.
inline int listen_at(sockaddr_in& address) {
  auto* name = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof(address);
  const int fd = socket(AF_INET, SOCK_STREAM, 0);
  require_call(bind(fd, name, size) == 0 && listen(fd, 1) == 0 && getsockname(fd, name, &size) == 0,
               "listen");
  return fd;
}

inline int connect_to(const sockaddr_in& address) {
  const int fd = socket(AF_INET, SOCK_STREAM, 0);
  require_call(connect(fd, reinterpret_cast<const sockaddr*>(&address), sizeof(address)) == 0,
               "connect");
  return fd;
}

inline int accept_from(int listener) {
  const int fd = accept(listener, nullptr, nullptr);
  require_call(fd >= 0, "accept");
  return fd;
}

inline int without_delay(int fd) {
  const int on = 1;
  require_call(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)) == 0, "TCP_NODELAY");
  return fd;
}

inline void write_all(int fd, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t sent = write(fd, bytes.data(), bytes.size());
    require_call(sent > 0, "write");
    bytes = bytes.subspan(sent);
  }
}

inline void read_all(int fd, std::span<std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t got = read(fd, bytes.data(), bytes.size());
    if (got == 0) std::exit(0);
    require_call(got > 0, "read");
    bytes = bytes.subspan(got);
  }
}

}  // namespace dts::bench
