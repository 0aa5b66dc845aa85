#include "tests/preload/differential/socket_pair.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/uio.h>
#include <unistd.h>

#include <csignal>
#include <sstream>
#include <system_error>
#include <utility>

namespace dts::differential {
namespace {

thread_local volatile std::sig_atomic_t sigpipes = 0;

int must(long result, const char* what) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), what);
  return static_cast<int>(result);
}

template <typename Call>
Outcome observe(Call call) {
  sigpipes = 0;
  const long result = call();
  return {result, result < 0 ? errno : 0, {}, sigpipes};
}

// Uneven, and with an empty one.
std::array<iovec, 3> split(const std::string& bytes) {
  char* data = const_cast<char*>(bytes.data());
  const std::size_t first = bytes.size() / 3;
  return {{{data, first}, {data, 0}, {data + first, bytes.size() - first}}};
}

}  // namespace

// clang-format off
#define DTS_CALLS(X) \
  X(socket) X(connect) X(accept4) X(close) X(fcntl) X(ioctl) X(shutdown) X(getsockopt) \
  X(setsockopt) X(read) X(readv) X(recv) X(recvfrom) X(recvmsg) X(recvmmsg) X(write) X(writev) \
  X(send) X(sendto) X(sendmsg) X(sendmmsg) X(sendfile) X(poll) X(select) X(epoll_create1) \
  X(epoll_ctl) X(epoll_wait)
// clang-format on

struct SocketPair::Calls {
  void* library;
#define DTS_CALL(name) \
  decltype(&::name) name = reinterpret_cast<decltype(&::name)>(dlsym(library, #name));
  DTS_CALLS(DTS_CALL)
};

const SocketPair::Calls& SocketPair::calls(bool shimmed) {
  static const Calls kThrough{RTLD_DEFAULT};
  static const Calls kPast{dlopen("libc.so.6", RTLD_NOW)};
  return shimmed ? kThrough : kPast;
}

std::ostream& operator<<(std::ostream& out, const Outcome& outcome) {
  return out << "result " << outcome.result << ", errno " << outcome.error << ", "
             << outcome.sigpipes << " SIGPIPE, bytes " << std::hash<std::string>()(outcome.bytes);
}

SocketPair::SocketPair(bool shimmed, int family) : c_(calls(shimmed)) {
  std::signal(SIGPIPE, [](int) { sigpipes = sigpipes + 1; });
  sockaddr_in6 v6{.sin6_family = AF_INET6, .sin6_addr = in6addr_loopback};
  sockaddr_in v4{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* address =
      family == AF_INET ? reinterpret_cast<sockaddr*>(&v4) : reinterpret_cast<sockaddr*>(&v6);
  socklen_t size = family == AF_INET ? sizeof(v4) : sizeof(v6);
  const int listener = must(socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0), "socket");
  must(bind(listener, address, size), "bind");
  must(listen(listener, 1), "listen");
  must(getsockname(listener, address, &size), "getsockname");
  fds_[0] = must(c_.socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0), "socket");
  must(c_.connect(fds_[0], address, size), "connect");
  fds_[1] = must(c_.accept4(listener, nullptr, nullptr, SOCK_CLOEXEC), "accept");
  ::close(listener);
  for (const int end : {0, 1}) {
    const int on = 1;
    c_.setsockopt(fds_[end], IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
    set_blocking(end, false);
  }
  for (int& set : sets_) set = must(c_.epoll_create1(EPOLL_CLOEXEC), "epoll_create1");
  outer_set_ = must(c_.epoll_create1(EPOLL_CLOEXEC), "epoll_create1");
  epoll_event readable{EPOLLIN, {}};
  must(c_.epoll_ctl(outer_set_, EPOLL_CTL_ADD, sets_[0], &readable), "epoll_ctl");
}

SocketPair::~SocketPair() {
  for (const int fd : {fds_[0], fds_[1], sets_[0], sets_[1], sets_[2], outer_set_}) c_.close(fd);
}

void SocketPair::set_blocking(int end, bool blocks) {
  int off = blocks ? 0 : 1;
  must(end == 0 ? c_.ioctl(fds_[end], FIONBIO, &off)
                : c_.fcntl(fds_[end], F_SETFL, off * O_NONBLOCK),
       "O_NONBLOCK");
}

Outcome SocketPair::read(int end, ReadCall call, std::size_t size, int flags) {
  const int fd = fds_[end];
  std::string bytes(size, '?');
  std::array<iovec, 3> pieces = split(bytes);
  sockaddr_storage from{};
  std::array<char, 64> control{};
  mmsghdr many{
      {&from, sizeof(from), pieces.data(), pieces.size(), control.data(), control.size(), -1}};
  msghdr& message = many.msg_hdr;
  Outcome outcome = observe([&]() -> long {
    switch (call) {
      case ReadCall::kRead:
        return c_.read(fd, bytes.data(), size);
      case ReadCall::kReadv:
        return c_.readv(fd, pieces.data(), pieces.size());
      case ReadCall::kRecv:
        return c_.recv(fd, bytes.data(), size, flags);
      case ReadCall::kRecvfrom:
        return c_.recvfrom(fd, bytes.data(), size, flags, reinterpret_cast<sockaddr*>(&from),
                           &message.msg_namelen);
      case ReadCall::kRecvmsg:
        return c_.recvmsg(fd, &message, flags);
      default:
        return c_.recvmmsg(fd, &many, 1, flags, nullptr) == 1 ? long{many.msg_len} : -1;
    }
  });
  outcome.bytes = bytes + ' ' + std::to_string(message.msg_namelen) + ' ' +
                  std::to_string(message.msg_controllen) + ' ' + std::to_string(message.msg_flags);
  return outcome;
}

Outcome SocketPair::write(int end, WriteCall call, const std::string& bytes, int flags) {
  const int fd = fds_[end];
  std::array<iovec, 3> pieces = split(bytes);
  mmsghdr many{{.msg_iov = pieces.data(), .msg_iovlen = pieces.size()}};
  if (call == WriteCall::kSendfile) {
    const int file = must(memfd_create("bytes", MFD_CLOEXEC), "memfd_create");
    must(pwrite(file, bytes.data(), bytes.size(), 1), "pwrite");
    off_t offset = lseek(file, 1, SEEK_SET);
    Outcome outcome = observe([&] {
      return c_.sendfile(fd, file, bytes.size() % 2 == 0 ? &offset : nullptr, bytes.size() + 5);
    });
    outcome.bytes = std::to_string(offset) + ' ' + std::to_string(lseek(file, 0, SEEK_CUR));
    ::close(file);
    return outcome;
  }
  return observe([&]() -> long {
    switch (call) {
      case WriteCall::kWrite:
        return c_.write(fd, bytes.data(), bytes.size());
      case WriteCall::kWritev:
        return c_.writev(fd, pieces.data(), pieces.size());
      case WriteCall::kSend:
        return c_.send(fd, bytes.data(), bytes.size(), flags);
      case WriteCall::kSendto:
        return c_.sendto(fd, bytes.data(), bytes.size(), flags, nullptr, 0);
      case WriteCall::kSendmsg:
        return c_.sendmsg(fd, &many.msg_hdr, flags);
      default:
        return c_.sendmmsg(fd, &many, 1, flags) == 1 ? long{many.msg_len} : -1;
    }
  });
}

Outcome SocketPair::shut_down(int end, int how) {
  return observe([&] { return c_.shutdown(fds_[end], how); });
}

Outcome SocketPair::take_error(int end) {
  int error = 0;
  socklen_t size = sizeof(error);
  must(c_.getsockopt(fds_[end], SOL_SOCKET, SO_ERROR, &error, &size), "SO_ERROR");
  return {.error = error};
}

void SocketPair::set_options(int end, bool lingers, int linger_s, bool keeps_alive) {
  const linger value{lingers ? 1 : 0, linger_s};
  const int on = keeps_alive ? 7 : 0;
  must(c_.setsockopt(fds_[end], SOL_SOCKET, SO_LINGER, &value, sizeof(value)), "SO_LINGER");
  must(c_.setsockopt(fds_[end], SOL_SOCKET, SO_KEEPALIVE, &on, sizeof(on)), "SO_KEEPALIVE");
}

void SocketPair::replace_by_copy(int end) {
  const auto interests = interests_;
  for (const Set set : {Set::kLevel, Set::kEdge, Set::kOneShot}) set_interest(set, end, 0);
  const int copy = must(c_.fcntl(fds_[end], F_DUPFD_CLOEXEC, 0), "F_DUPFD");
  c_.close(std::exchange(fds_[end], copy));
  for (const Set set : {Set::kLevel, Set::kEdge})
    set_interest(set, end, interests[static_cast<int>(set)][end]);
}

void SocketPair::close(int end) { must(c_.close(std::exchange(fds_[end], -1)), "close"); }

Outcome SocketPair::set_interest(Set set, int end, std::uint32_t events) {
  const int index = static_cast<int>(set);
  const bool had = std::exchange(interests_[index][end], events) != 0;
  const std::uint32_t kinds[] = {0, EPOLLET, EPOLLONESHOT};
  epoll_event event{events | kinds[index], {.u64 = static_cast<std::uint64_t>(end)}};
  const int operation = events == 0 ? EPOLL_CTL_DEL : had ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;
  return observe([&] { return c_.epoll_ctl(sets_[index], operation, fds_[end], &event); });
}

std::array<std::uint32_t, 2> SocketPair::wait(Set set) {
  std::array<epoll_event, 8> events{};
  std::array<std::uint32_t, 2> by_end{};
  const int count =
      must(c_.epoll_wait(sets_[static_cast<int>(set)], events.data(), 8, 0), "epoll_wait");
  for (int i = 0; i < count; ++i) by_end.at(std::size_t{events[i].data.u64}) |= events[i].events;
  return by_end;
}

long SocketPair::unread(int end) {
  int bytes = 0;
  must(c_.ioctl(fds_[end], FIONREAD, &bytes), "FIONREAD");
  return bytes;
}

std::string SocketPair::look() {
  std::ostringstream seen;
  epoll_event outer{};
  seen << std::hex << "outer " << c_.epoll_wait(outer_set_, &outer, 1, 0);
  const auto level = wait(Set::kLevel);
  constexpr short kAll = POLLIN | POLLOUT | POLLPRI | POLLRDHUP | POLLRDNORM | POLLWRNORM;
  std::array<pollfd, 3> polled = {{{fds_[0], kAll, 0}, {fds_[1], kAll, 0}, {sets_[0], POLLIN, 0}}};
  seen << ", poll " << c_.poll(polled.data(), polled.size(), 0);
  for (const int end : {0, 1}) {
    if (!is_open(end)) continue;
    std::array<fd_set, 3> sets{};
    for (fd_set& set : sets) FD_SET(fds_[end], &set);
    timeval no_wait{};
    seen << "; end " << end << ": poll " << polled[end].revents << ", epoll " << level[end]
         << ", select " << c_.select(fds_[end] + 1, &sets[0], &sets[1], &sets[2], &no_wait) << '/';
    for (const fd_set& set : sets) seen << FD_ISSET(fds_[end], &set);
    linger lingers{};
    int keeps_alive = 0;
    socklen_t size = sizeof(lingers);
    c_.getsockopt(fds_[end], SOL_SOCKET, SO_LINGER, &lingers, &size);
    size = sizeof(keeps_alive);
    c_.getsockopt(fds_[end], SOL_SOCKET, SO_KEEPALIVE, &keeps_alive, &size);
    seen << ", unread " << unread(end) << ", linger "
         << (lingers.l_onoff != 0 ? lingers.l_linger : -1) << ", keepalive " << keeps_alive;
  }
  return seen.str();
}

}  // namespace dts::differential
