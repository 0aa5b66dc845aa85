#include "frontends/preload/helper/datagram_socket.h"

#include <linux/errqueue.h>

#include <cerrno>

#include "frontends/preload/helper/sockets.h"

namespace dts::preload {
namespace {

// Room for the invites of a burst of connects, if the host allows it.
constexpr int kReceiveBufferBytes = 4 << 20;

}  // namespace

DatagramSocket::DatagramSocket(Loop& loop, Task& task)
    : watch_(loop.reactor(), [&task](std::uint32_t) { task.schedule(); }) {}

bool DatagramSocket::open(std::uint16_t port) {
  Fd socket = make_socket(AF_INET6, SOCK_DGRAM);
  if (!socket) socket = make_socket(AF_INET, SOCK_DGRAM);  // The kernel has no IPv6.
  family_ = family_of(socket);
  set_option(socket, IPPROTO_IPV6, IPV6_V6ONLY, 0);
  set_option(socket, SOL_SOCKET, SO_RCVBUF, kReceiveBufferBytes);
  set_option(socket, IPPROTO_IP, IP_RECVERR, port == 0 ? 1 : 0);
  set_option(socket, IPPROTO_IPV6, IPV6_RECVERR, port == 0 ? 1 : 0);
  const Address anywhere = family_ == AF_INET ? ipv4_address(0) : *Address::parse_host("::");
  if (bind_to(socket, anywhere.with_port(port)) != 0 || !watch_.start(socket.get(), EPOLLIN)) {
    return false;
  }
  socket_ = std::move(socket);
  return true;
}

void DatagramSocket::send(ByteView bytes, const Address& to) {
  const sockaddr_in6 raw = to_sockaddr(to, family_);
  // A send can fail with the error of an earlier datagram, and has then sent nothing.
  for (int tries = 0; tries < 2; ++tries) {
    if (sendto(socket_.get(), bytes.data(), bytes.size(), 0,
               reinterpret_cast<const sockaddr*>(&raw), sizeof raw) >= 0) {
      return;
    }
  }
}

std::optional<DatagramSocket::Datagram> DatagramSocket::receive() {
  sockaddr_in6 from{};
  socklen_t from_size = sizeof from;
  const ssize_t size = recvfrom(socket_.get(), buffer_.data(), buffer_.size(), 0,
                                reinterpret_cast<sockaddr*>(&from), &from_size);
  if (size < 0) return std::nullopt;
  return Datagram{ByteView(buffer_).first(size), to_address(from)};
}

std::optional<DatagramSocket::Datagram> DatagramSocket::receive_refusal() {
  while (true) {
    sockaddr_in6 to{};
    iovec part{buffer_.data(), buffer_.size()};
    alignas(cmsghdr) std::array<char, 256> extras{};
    msghdr message{&to, sizeof to, &part, 1, extras.data(), extras.size()};
    const ssize_t size = recvmsg(socket_.get(), &message, MSG_ERRQUEUE);
    if (size < 0) return std::nullopt;
    const cmsghdr* header = CMSG_FIRSTHDR(&message);
    sock_extended_err error{};
    if (header != nullptr) std::memcpy(&error, CMSG_DATA(header), sizeof error);
    if (error.ee_errno == ECONNREFUSED)
      return Datagram{ByteView(buffer_).first(size), to_address(to)};
  }
}

}  // namespace dts::preload
