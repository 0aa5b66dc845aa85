// What happens to a TCP socket between socket() and connect().
//
// connect() may put a local socket under the descriptor. That is safe only if nothing else refers
// to the first socket, so the wrappers in new_sockets.cc watch for duplicates and epoll entries.
#pragma once

#include <sys/epoll.h>

#include <atomic>
#include <cstdint>

namespace dts::preload::new_sockets {

// The program itself orders the calls that make, register and connect one descriptor, so only a
// field that other calls touch is atomic.
struct Entry {
  // The descriptor and the process's generation, while the socket has no other descriptor.
  std::atomic<std::uint64_t> key;
  // Whether connect() has replaced the socket.
  std::atomic<bool> replaced;
  std::uint8_t family;
  bool in_epoll;
  int epoll;
  epoll_event event;
};

// Null unless this process made the socket under `fd`, and has not duplicated it.
Entry* find(int fd);
// For a forked child, whose parent still has each socket.
void forget_all();

}  // namespace dts::preload::new_sockets
