#include "frontends/preload/helper/socket_options.h"

#include <array>

#include "frontends/preload/helper/sockets.h"

namespace dts::preload {
namespace {

struct Option {
  int level;
  int name;
};

// Those that change what a program sees, or that programs commonly read back.
constexpr Option kCopied[] = {
    {SOL_SOCKET, SO_KEEPALIVE},      {SOL_SOCKET, SO_LINGER},          {SOL_SOCKET, SO_OOBINLINE},
    {SOL_SOCKET, SO_RCVLOWAT},       {SOL_SOCKET, SO_RCVTIMEO},        {SOL_SOCKET, SO_SNDTIMEO},
    {SOL_SOCKET, SO_REUSEADDR},      {SOL_SOCKET, SO_REUSEPORT},       {SOL_SOCKET, SO_PEEK_OFF},
    {SOL_SOCKET, SO_ZEROCOPY},       {SOL_SOCKET, SO_TIMESTAMPING},    {IPPROTO_IP, IP_TOS},
    {IPPROTO_TCP, TCP_NODELAY},      {IPPROTO_TCP, TCP_CORK},          {IPPROTO_TCP, TCP_KEEPIDLE},
    {IPPROTO_TCP, TCP_KEEPINTVL},    {IPPROTO_TCP, TCP_KEEPCNT},       {IPPROTO_TCP, TCP_SYNCNT},
    {IPPROTO_TCP, TCP_USER_TIMEOUT}, {IPPROTO_TCP, TCP_NOTSENT_LOWAT}, {IPPROTO_TCP, TCP_INQ},
};

// SO_BUF_LOCK says which buffer sizes the program has fixed.
constexpr int kSendBufferLocked = 1;
constexpr int kReceiveBufferLocked = 2;

}  // namespace

void copy_options(const Fd& from, const Fd& to) {
  using Value = std::array<std::uint64_t, 2>;  // The largest is a timeval.
  for (const auto& [level, name] : kCopied) {
    Value value{};
    socklen_t size = sizeof value;
    if (getsockopt(from.get(), level, name, &value, &size) != 0) continue;
    // Setting a default can have effects of its own, such as fixing a buffer's size.
    if (value != Value{} && value != get_option<Value>(to, level, name)) {
      setsockopt(to.get(), level, name, &value, size);
    }
  }
  const int locks = get_option(from, SOL_SOCKET, SO_BUF_LOCK);
  for (const auto& [lock, name] :
       {std::pair(kSendBufferLocked, SO_SNDBUF), std::pair(kReceiveBufferLocked, SO_RCVBUF)}) {
    // The kernel doubles the size that it is given.
    if ((locks & lock) != 0)
      set_option(to, SOL_SOCKET, name, get_option(from, SOL_SOCKET, name) / 2);
  }
}

void take_over_options(const Fd& network) {
  set_option(network, SOL_SOCKET, SO_RCVLOWAT, 1);
  set_option(network, SOL_SOCKET, SO_TIMESTAMPING, 0);
  set_option(network, IPPROTO_TCP, TCP_CORK, 0);
  set_option(network, IPPROTO_TCP, TCP_USER_TIMEOUT, 0);
  // Probes show the relay that the network is down. They give up only after a quarter of an hour.
  set_option(network, IPPROTO_TCP, TCP_KEEPIDLE, 8);
  set_option(network, IPPROTO_TCP, TCP_KEEPINTVL, 8);
  set_option(network, IPPROTO_TCP, TCP_KEEPCNT, 112);
  set_option(network, SOL_SOCKET, SO_KEEPALIVE, 1);
}

}  // namespace dts::preload
