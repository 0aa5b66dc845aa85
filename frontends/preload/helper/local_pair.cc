#include "frontends/preload/helper/local_pair.h"

#include <poll.h>

#include <cerrno>

#include "frontends/preload/helper/socket_options.h"

namespace dts::preload {
namespace {

// Loopback normally delivers a packet before its send returns, but a busy kernel may put that off.
constexpr int kLoopbackWaitMs = 1000;
// The program's socket buffers as much as it would without the shim. The helper's end adds little
// to that, so that a writer soon learns of a reader that has paused.
constexpr int kHelperBufferBytes = 256 << 10;

int bind_anywhere(const Fd& socket, const Address& address) {
  set_option(socket, SOL_SOCKET, SO_REUSEADDR, 1);
  set_option(socket, IPPROTO_IP, IP_FREEBIND, 1);
  if (address.family() == AF_INET) set_option(socket, IPPROTO_IPV6, IPV6_V6ONLY, 0);
  return bind_to(socket, address);
}

// The program may use its socket at once, and may even have reset it by now.
bool await_connected(const Fd& socket) {
  pollfd one{socket.get(), POLLOUT, 0};
  return poll(&one, 1, kLoopbackWaitMs) == 1 && was_ever_connected(socket);
}

}  // namespace

std::optional<LocalPair> LocalPair::make(PrivateNetworks& networks, Side side, bool may_fail,
                                         const Fd& original, const Address& local,
                                         const Address& peer) {
  const int family = family_of(original);
  LocalPair pair;
  if (pair.begin([&] { return networks.make_socket(side, family); }, may_fail, original, local,
                 peer)) {
    return pair;
  }
  static std::uint16_t serial = 0;
  const std::uint32_t host = control::kAliasNetwork | ++serial;
  if (!pair.begin([&] { return make_socket(family, SOCK_STREAM); }, may_fail, original,
                  ipv4_address(host), ipv4_address(host))) {
    return std::nullopt;
  }
  pair.alias_ = {host, pair.program_address_.port(), pair.helper_address_.port()};
  return pair;
}

// A SYN that finds no socket is answered with a reset, which a muted socket does not see.
template <typename MakeSocket>
bool LocalPair::begin(MakeSocket make_socket, bool may_fail, const Fd& original,
                      const Address& local, const Address& peer) {
  program_end_ = make_socket();
  helper_end_ = make_socket();
  if (bind_anywhere(program_end_, local) != 0 || bind_anywhere(helper_end_, peer) != 0)
    return false;
  program_address_ = local_address(program_end_);
  helper_address_ = local_address(helper_end_);
  if (program_address_ == helper_address_) return false;
  reset_on_close(helper_end_, true);
  // Nothing on this hop can be congested, and BBR would set a timer to pace each packet.
  for (const Fd* end : {&program_end_, &helper_end_}) {
    set_option(*end, IPPROTO_TCP, TCP_CONGESTION, "reno");
  }
  set_option(helper_end_, SOL_SOCKET, SO_RCVBUF, kHelperBufferBytes);
  set_option(helper_end_, IPPROTO_TCP, TCP_NOTSENT_LOWAT, kHelperBufferBytes);
  set_muted(program_end_, true);
  if (may_fail) {
    refuser_ = make_socket();
    if (bind_anywhere(refuser_, helper_address_) != 0) return false;
    set_muted(refuser_, true);
    if (connect_to(refuser_, program_address_) != EINPROGRESS) return false;
  }
  copy_options(original, program_end_);
  set_highest_ttl(program_end_, true);
  const bool is_connecting = connect_to(program_end_, helper_address_) == EINPROGRESS &&
                             tcp_state(program_end_) == TCP_SYN_SENT;
  set_highest_ttl(program_end_, false);
  return is_connecting;
}

// Closing the refuser would not do, since the process that made it may not have closed it yet.
Fd LocalPair::complete() {
  if (refuser_) disconnect(refuser_);
  set_highest_ttl(helper_end_, true);
  const bool connected =
      connect_to(helper_end_, program_address_) == EINPROGRESS && await_connected(helper_end_);
  return connected ? std::move(helper_end_) : Fd();
}

void LocalPair::refuse() {
  set_highest_ttl(refuser_, true);
  disconnect(refuser_);
}

}  // namespace dts::preload
