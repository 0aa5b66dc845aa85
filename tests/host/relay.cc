#include "tests/host/relay.h"

#include <fcntl.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <stdexcept>

namespace dts::test {

Fd connect_socket(const Address& address) {
  Fd socket(::socket(address.family(), SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (::connect(socket.get(), address.data(), address.size()) != 0) socket.reset();
  return socket;
}

Fd listen_socket(Address& address) {
  Fd socket(::socket(address.family(), SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_storage name{};
  socklen_t size = sizeof(name);
  if (::bind(socket.get(), address.data(), address.size()) != 0 ||
      ::listen(socket.get(), 128) != 0 ||
      ::getsockname(socket.get(), reinterpret_cast<sockaddr*>(&name), &size) != 0) {
    throw std::runtime_error("cannot listen at " + address.to_string());
  }
  address = Address::from_sockaddr(reinterpret_cast<sockaddr*>(&name));
  return socket;
}

Relay::Relay(const Address& target)
    : target_(target), address_(target.with_port(0)), listener_(listen_socket(address_)) {
  ::fcntl(listener_.get(), F_SETFL, O_NONBLOCK);
}

namespace {

// The kernel drops every packet that has fewer hops left.
void set_deaf(const Fd& socket, bool deaf) {
  const int hops_min = deaf ? 255 : 0;
  ::setsockopt(socket.get(), IPPROTO_IP, IP_MINTTL, &hops_min, sizeof(hops_min));
  ::setsockopt(socket.get(), IPPROTO_IPV6, IPV6_MINHOPCOUNT, &hops_min, sizeof(hops_min));
}

}  // namespace

void Relay::silence_after(std::size_t bytes) {
  allowance_ = bytes;
  deafen_if_silent();
}

void Relay::deafen_if_silent() {
  if (!silent()) return;
  set_deaf(listener_, true);
  for (const Pair& pair : pairs_) {
    for (const Side* side : {&pair.near, &pair.far}) set_deaf(side->socket, true);
  }
}

void Relay::poll() {
  if (Fd near(::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC)); near) {
    Pair& pair = pairs_.emplace_back(Pair{{std::move(near)}, {connect_socket(target_)}});
    const int on = 1;
    for (const Side* side : {&pair.near, &pair.far}) {
      ::setsockopt(side->socket.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
    }
  }
  pairs_.remove_if([this](Pair& pair) {
    return !forward(pair.near, pair.far, true) || !forward(pair.far, pair.near, false);
  });
  deafen_if_silent();
}

// Returns false once `from` has ended.
bool Relay::forward(Side& from, Side& to, bool to_target) {
  if (to.unsent.empty() && !silent()) {
    to.unsent.resize(std::min<std::size_t>(allowance_, 1 << 16));
    const ssize_t size =
        ::recv(from.socket.get(), to.unsent.data(), to.unsent.size(), MSG_DONTWAIT);
    if (size == 0 || (size < 0 && errno != EAGAIN)) return false;
    to.unsent.resize(static_cast<std::size_t>(std::max<ssize_t>(size, 0)));
    allowance_ -= to.unsent.size();
    if (tap && !to.unsent.empty()) tap(to.unsent, to_target);
  }
  if (!to.unsent.empty()) {
    const ssize_t sent =
        ::send(to.socket.get(), to.unsent.data(), to.unsent.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent < 0 && errno != EAGAIN) return silent();
    to.unsent.erase(to.unsent.begin(), to.unsent.begin() + std::max<ssize_t>(sent, 0));
  }
  return true;
}

void Relay::heal() {
  silenced_.splice(silenced_.end(), pairs_);
  allowance_ = SIZE_MAX;
  set_deaf(listener_, false);
}

void Relay::inject(const std::vector<std::byte>& bytes) {
  std::vector<std::byte>& unsent = pairs_.front().far.unsent;
  unsent.insert(unsent.end(), bytes.begin(), bytes.end());
}

}  // namespace dts::test
