#include "frontends/preload/helper/tcp_end.h"

#include <linux/sockios.h>
#include <sys/ioctl.h>

#include <cerrno>

#include "frontends/preload/helper/sockets.h"

namespace dts::preload {
namespace {

std::size_t count(const Fd& socket, unsigned long request) {
  int bytes = 0;
  ioctl(socket.get(), request, &bytes);
  return static_cast<std::size_t>(bytes);
}

}  // namespace

TcpEnd::TcpEnd(Loop& loop, Fd socket, Task& task)
    : socket_(std::move(socket)), watch_(loop.reactor(), [this, &task](std::uint32_t events) {
        on_events(events);
        task.schedule();
      }) {
  reset_on_close(socket_, true);
  set_option(socket_, SOL_SOCKET, SO_OOBINLINE, 1);
  set_option(socket_, IPPROTO_TCP, TCP_NODELAY, 1);
  if (!watch_.start(socket_.get(), EPOLLIN | EPOLLPRI | EPOLLOUT | EPOLLRDHUP | EPOLLET)) {
    fail(ENOMEM);
    input_ended_ = true;
  }
}

void TcpEnd::on_events(std::uint32_t events) {
  if ((events & EPOLLERR) != 0) fail(get_option(socket_, SOL_SOCKET, SO_ERROR));
  hung_up_ |= (events & (EPOLLRDHUP | EPOLLHUP)) != 0;
  has_urgent_ |= (events & EPOLLPRI) != 0;
  readable_ |= hung_up_ || (events & (EPOLLIN | EPOLLPRI)) != 0;
  writable_ |= (events & EPOLLOUT) != 0;
}

// What had arrived before the error can still be read.
void TcpEnd::fail(int error) {
  if (error_ != 0 || error == 0) return;
  error_ = error;
  readable_ = hung_up_ = true;
}

Piece TcpEnd::read(ByteSpan into) {
  if (!may_have_input() || into.empty()) return {};
  const bool urgent = has_urgent_ && sockatmark(socket_.get()) == 1;
  if (urgent) into = into.first(1);
  const ssize_t size = recv(socket_.get(), into.data(), into.size(), MSG_DONTWAIT);
  if (size > 0) {
    // A short read has emptied the socket, unless it stopped before a FIN or an urgent byte.
    readable_ = static_cast<std::size_t>(size) == into.size() || hung_up_ || has_urgent_;
    if (urgent) has_urgent_ = false;
    return {into.first(size), urgent};
  }
  if (size < 0 && errno == EAGAIN) {
    readable_ = false;
    return {};
  }
  if (size < 0) fail(errno);
  input_ended_ = true;
  // Once a reset has been reported, the socket reads as if it had had a FIN. Only a reset that did
  // follow a FIN gives EPIPE.
  got_fin_ = size == 0 && (error_ == 0 || error_ == EPIPE);
  return {};
}

std::size_t TcpEnd::write(const Piece& piece) {
  if (!writable_ || has_failed() || piece.bytes.empty()) return 0;
  const ssize_t size = send(socket_.get(), piece.bytes.data(), piece.bytes.size(),
                            MSG_DONTWAIT | MSG_NOSIGNAL | (piece.urgent ? MSG_OOB : 0));
  if (size < 0 && errno != EAGAIN) fail(errno);
  writable_ = size == std::ssize(piece.bytes);
  return size > 0 ? size : 0;
}

void TcpEnd::send_fin() { shutdown(socket_.get(), SHUT_WR); }

std::size_t TcpEnd::count_unsent() const { return count(socket_, SIOCOUTQNSD); }

std::size_t TcpEnd::count_unacknowledged() const { return count(socket_, SIOCOUTQ); }

}  // namespace dts::preload
