// Reads and writes of a tracked socket. On plain TCP they go to the kernel and are counted. On a
// borrowed socket its BorrowedStream serves them.
#pragma once

#include <sys/socket.h>
#include <sys/uio.h>

#include <algorithm>
#include <optional>
#include <span>

#include "frontends/preload/shim/deferred_work.h"
#include "frontends/preload/shim/socket.h"

namespace dts::preload {

enum class Direction : std::uint8_t { kRead, kWrite };

// The arguments of one read or write, whichever libc function the program called.
struct Transfer {
  Direction direction;
  int fd;
  std::span<const iovec> buffers;
  int flags = 0;
};

// Call these between Socket::enter() and leave(). Each returns the count or the negated error
// number, or nothing if the kernel must serve the call.
std::optional<long> transfer_slowly(Socket& socket, const Transfer& transfer);
std::optional<long> send_file_slowly(Socket& socket, int fd, int file, off_t* offset,
                                     std::size_t size);

void on_enough_traffic(Socket& socket);

// Counts a call that the kernel has served. Each call weighs at least kCallWeight, so that small
// requests and replies lead to an upgrade as bulk transfers do.
inline void count(Socket& socket, Direction direction, long moved) {
  constexpr long kCallWeight = 4096;
  if (moved <= 0) return;
  (direction == Direction::kRead ? socket.read : socket.written)
      .fetch_add(moved, std::memory_order_relaxed);
  const std::int64_t due =
      socket.traffic_due.load(std::memory_order_relaxed) - std::max(moved, kCallWeight);
  socket.traffic_due.store(due, std::memory_order_relaxed);
  if (due <= 0 || deferred_work::pending()) [[unlikely]]
    on_enough_traffic(socket);
}

// `slowly` is one of the calls above, and `real` is libc's.
template <typename Slowly, typename Real>
ssize_t pass_through(Socket& socket, Direction direction, bool counts, Slowly slowly, Real real) {
  if (!socket.enter()) [[unlikely]] {
    if (const std::optional<long> result = slowly()) {
      socket.leave();
      if (*result < 0) errno = static_cast<int>(-*result);
      return std::max(*result, -1L);
    }
  }
  const ssize_t result = real();
  if (counts) count(socket, direction, result);
  socket.leave();
  return result;
}

template <typename Real>
ssize_t transfer(const Transfer& call, Real real) {
  Socket* socket = table::find<Socket>(call.fd);
  if (socket == nullptr) return real();
  return pass_through(
      *socket, call.direction,
      call.direction == Direction::kWrite || (call.flags & (MSG_PEEK | MSG_ERRQUEUE)) == 0,
      [&] { return transfer_slowly(*socket, call); }, real);
}

}  // namespace dts::preload
