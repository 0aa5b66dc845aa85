// The wrappers that move bytes.
#include <climits>
#include <cstdarg>
#include <cstring>

#include "frontends/preload/shim/descriptors.h"
#include "frontends/preload/shim/transfer.h"
#include "frontends/preload/wrappers/wrap.h"

namespace dts::preload {
namespace {

constexpr Direction kRead = Direction::kRead;
constexpr Direction kWrite = Direction::kWrite;

template <typename Real>
ssize_t transfer_one(Direction direction, int fd, const void* data, size_t size, int flags,
                     Real real) {
  const iovec buffer{const_cast<void*>(data), size};
  return transfer({direction, fd, {&buffer, 1}, flags}, real);
}

// These are separate functions so that, for an untracked descriptor, the wrapper is a jump to libc
// with no stack frame.
[[gnu::noinline]] ssize_t read_tracked(int fd, void* data, size_t size) {
  return transfer_one(kRead, fd, data, size, 0, [&] { return libc::read(fd, data, size); });
}
[[gnu::noinline]] ssize_t write_tracked(int fd, const void* data, size_t size) {
  return transfer_one(kWrite, fd, data, size, 0, [&] { return libc::write(fd, data, size); });
}

bool is_empty(const iovec* buffers, int count) {
  return std::all_of(buffers, buffers + count, [](const iovec& each) { return each.iov_len == 0; });
}

// Unlike recv() and send(), read(), readv() and writev() return at once if they have no bytes to
// move, without reaching the socket.
template <typename Real>
ssize_t transfer_many(Direction direction, int fd, const iovec* buffers, int count, Real real) {
  const Socket* socket = table::at<Socket>(fd);
  if (socket == nullptr || count <= 0 || count > IOV_MAX || buffers == nullptr ||
      (socket->diverted() && is_empty(buffers, count))) {
    return real();
  }
  return transfer({direction, fd, {buffers, buffers + count}}, real);
}

void hand_back_passed_fds(const msghdr& message) {
  auto* whole = const_cast<msghdr*>(&message);
  const char* end = static_cast<const char*>(message.msg_control) + message.msg_controllen;
  for (cmsghdr* part = CMSG_FIRSTHDR(whole); part != nullptr; part = CMSG_NXTHDR(whole, part)) {
    if (part->cmsg_level != SOL_SOCKET || part->cmsg_type != SCM_RIGHTS) continue;
    const char* at = reinterpret_cast<const char*>(CMSG_DATA(part));
    const std::size_t size = std::min<std::size_t>(part->cmsg_len - CMSG_LEN(0), end - at);
    for (std::size_t i = 0; i + sizeof(int) <= size; i += sizeof(int)) {
      int fd = 0;
      std::memcpy(&fd, at + i, sizeof(fd));
      hand_back_for_good(fd, "it was passed to another process");
    }
  }
}

bool is_sound(const msghdr* message) {
  return message != nullptr && (message->msg_iov != nullptr || message->msg_iovlen == 0);
}

// As the kernel does it: one message after another, until one fails.
template <typename One>
int transfer_each(mmsghdr* messages, unsigned count, One one) {
  unsigned done = 0;
  for (; done < std::min<unsigned>(count, IOV_MAX); ++done) {
    const ssize_t moved = one(messages[done].msg_hdr, done);
    if (moved < 0) return done != 0 ? static_cast<int>(done) : -1;
    messages[done].msg_len = static_cast<unsigned>(moved);
  }
  return static_cast<int>(done);
}

constexpr const char* kPrinted = "the program used it through stdio";
constexpr const char* kAsynchronous = "the program used asynchronous I/O on it";

}  // namespace

DTS_WRAP(ssize_t, read, int fd, void* data, size_t size) {
  if (table::at(fd) == nullptr || size == 0) return libc::read(fd, data, size);
  return read_tracked(fd, data, size);
}
DTS_WRAP(ssize_t, __read_chk, int fd, void* data, size_t size, size_t room) {
  if (size > room) __chk_fail();
  return wrap_read(fd, data, size);
}
DTS_WRAP(ssize_t, readv, int fd, const iovec* buffers, int count) {
  return transfer_many(kRead, fd, buffers, count, [&] { return libc::readv(fd, buffers, count); });
}
DTS_WRAP(ssize_t, recv, int fd, void* data, size_t size, int flags) {
  return transfer_one(kRead, fd, data, size, flags,
                      [&] { return libc::recv(fd, data, size, flags); });
}
DTS_WRAP(ssize_t, __recv_chk, int fd, void* data, size_t size, size_t room, int flags) {
  if (size > room) __chk_fail();
  return wrap_recv(fd, data, size, flags);
}

// TCP gives no address, control data or flags.
DTS_WRAP(ssize_t, recvfrom, int fd, void* data, size_t size, int flags, sockaddr* from,
         socklen_t* from_size) {
  bool real = false;
  const ssize_t result = transfer_one(kRead, fd, data, size, flags, [&] {
    real = true;
    return libc::recvfrom(fd, data, size, flags, from, from_size);
  });
  if (!real && result >= 0 && from != nullptr && from_size != nullptr) *from_size = 0;
  return result;
}
DTS_WRAP(ssize_t, __recvfrom_chk, int fd, void* data, size_t size, size_t room, int flags,
         sockaddr* from, socklen_t* from_size) {
  if (size > room) __chk_fail();
  return wrap_recvfrom(fd, data, size, flags, from, from_size);
}
DTS_WRAP(ssize_t, recvmsg, int fd, msghdr* message, int flags) {
  if (table::at(fd) == nullptr || !is_sound(message)) return libc::recvmsg(fd, message, flags);
  bool real = false;
  const ssize_t result = transfer({kRead, fd, {message->msg_iov, message->msg_iovlen}, flags}, [&] {
    real = true;
    return libc::recvmsg(fd, message, flags);
  });
  if (!real && result >= 0) {
    if (message->msg_name != nullptr) message->msg_namelen = 0;
    message->msg_controllen = 0;
    message->msg_flags = flags & MSG_CMSG_CLOEXEC;
  }
  return result;
}
DTS_WRAP(int, recvmmsg, int fd, mmsghdr* messages, unsigned count, int flags, timespec* timeout) {
  if (timeout != nullptr) hand_back_for_good(fd, "the program called recvmmsg with a timeout");
  if (table::find<Socket>(fd) == nullptr || timeout != nullptr || messages == nullptr) {
    return libc::recvmmsg(fd, messages, count, flags, timeout);
  }
  return transfer_each(messages, count, [&](msghdr& message, unsigned done) -> ssize_t {
    // An error comes ahead of any bytes, and after the first message it is left for the next call.
    if ((flags & MSG_ERRQUEUE) == 0 && (kernel::poll_now(fd) & POLLERR) != 0) {
      int error = 0;
      if (done == 0) kernel::get_option(fd, SOL_SOCKET, SO_ERROR, error);
      if (done != 0 || error != 0) return fail(error);
    }
    const bool waits = done == 0 || (flags & MSG_WAITFORONE) == 0;
    return wrap_recvmsg(fd, &message, (flags & ~MSG_WAITFORONE) | (waits ? 0 : MSG_DONTWAIT));
  });
}

DTS_WRAP(ssize_t, write, int fd, const void* data, size_t size) {
  if (table::at(fd) == nullptr) return libc::write(fd, data, size);
  return write_tracked(fd, data, size);
}
DTS_WRAP(ssize_t, writev, int fd, const iovec* buffers, int count) {
  return transfer_many(kWrite, fd, buffers, count,
                       [&] { return libc::writev(fd, buffers, count); });
}
DTS_WRAP(ssize_t, send, int fd, const void* data, size_t size, int flags) {
  return transfer_one(kWrite, fd, data, size, flags,
                      [&] { return libc::send(fd, data, size, flags); });
}
DTS_WRAP(ssize_t, sendto, int fd, const void* data, size_t size, int flags, const sockaddr* to,
         socklen_t to_size) {
  return transfer_one(kWrite, fd, data, size, flags,
                      [&] { return libc::sendto(fd, data, size, flags, to, to_size); });
}
DTS_WRAP(ssize_t, sendmsg, int fd, const msghdr* message, int flags) {
  const auto real = [&] { return libc::sendmsg(fd, message, flags); };
  if (table::end == 0 || !is_sound(message)) return real();
  if (message->msg_control != nullptr) hand_back_passed_fds(*message);
  return transfer({kWrite, fd, {message->msg_iov, message->msg_iovlen}, flags}, real);
}
DTS_WRAP(int, sendmmsg, int fd, mmsghdr* messages, unsigned count, int flags) {
  if (table::end == 0 || messages == nullptr) return libc::sendmmsg(fd, messages, count, flags);
  if (table::find<Socket>(fd) == nullptr) {
    for (const mmsghdr& each : std::span(messages, std::min<unsigned>(count, IOV_MAX))) {
      if (each.msg_hdr.msg_control != nullptr) hand_back_passed_fds(each.msg_hdr);
    }
    return libc::sendmmsg(fd, messages, count, flags);
  }
  return transfer_each(messages, count, [&](const msghdr& message, unsigned done) -> ssize_t {
    if (done == 0) return wrap_sendmsg(fd, &message, flags);
    // After a short write, sending the next message would leave a gap in the stream.
    const msghdr& last = messages[done - 1].msg_hdr;
    std::size_t size = 0;
    for (const iovec& buffer : std::span(last.msg_iov, last.msg_iovlen)) size += buffer.iov_len;
    return messages[done - 1].msg_len < size ? -1 : wrap_sendmsg(fd, &message, flags);
  });
}

DTS_WRAP(ssize_t, sendfile, int fd, int file, off_t* offset, size_t size) {
  hand_back_for_good(file, "the program called sendfile from it");
  const auto real = [&] { return libc::sendfile(fd, file, offset, size); };
  Socket* socket = table::find<Socket>(fd);
  if (socket == nullptr) return real();
  return pass_through(
      *socket, kWrite, true, [&] { return send_file_slowly(*socket, fd, file, offset, size); },
      real);
}
DTS_ALIAS(sendfile64, sendfile);

// The remaining calls move bytes in ways that the shim cannot serve, so they hand the socket back.

DTS_WRAP(ssize_t, splice, int from, off_t* from_offset, int to, off_t* to_offset, size_t size,
         unsigned flags) {
  for (const int fd : {from, to}) hand_back_for_good(fd, "the program called splice on it");
  return libc::splice(from, from_offset, to, to_offset, size, flags);
}
DTS_WRAP(ssize_t, preadv2, int fd, const iovec* buffers, int count, off_t offset, int flags) {
  hand_back_for_good(fd, "the program called preadv2 on it");
  return libc::preadv2(fd, buffers, count, offset, flags);
}
DTS_ALIAS(preadv64v2, preadv2);
DTS_WRAP(ssize_t, pwritev2, int fd, const iovec* buffers, int count, off_t offset, int flags) {
  hand_back_for_good(fd, "the program called pwritev2 on it");
  return libc::pwritev2(fd, buffers, count, offset, flags);
}
DTS_ALIAS(pwritev64v2, pwritev2);

DTS_WRAP(FILE*, fdopen, int fd, const char* mode) {
  hand_back_and_untrack(fd, kPrinted);
  return libc::fdopen(fd, mode);
}
DTS_WRAP(int, vdprintf, int fd, const char* format, va_list arguments) {
  hand_back_for_good(fd, kPrinted);
  return libc::vdprintf(fd, format, arguments);
}
DTS_WRAP(int, __vdprintf_chk, int fd, int level, const char* format, va_list arguments) {
  hand_back_for_good(fd, kPrinted);
  return libc::vdprintf_chk(fd, level, format, arguments);
}
DTS_WRAP(int, dprintf, int fd, const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  const int result = wrap_vdprintf(fd, format, arguments);
  va_end(arguments);
  return result;
}
DTS_WRAP(int, __dprintf_chk, int fd, int level, const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  const int result = wrap___vdprintf_chk(fd, level, format, arguments);
  va_end(arguments);
  return result;
}

DTS_WRAP(int, aio_read, aiocb* request) {
  hand_back_for_good(request->aio_fildes, kAsynchronous);
  return libc::aio_read(request);
}
DTS_ALIAS(aio_read64, aio_read);
DTS_WRAP(int, aio_write, aiocb* request) {
  hand_back_for_good(request->aio_fildes, kAsynchronous);
  return libc::aio_write(request);
}
DTS_ALIAS(aio_write64, aio_write);
DTS_WRAP(int, lio_listio, int mode, aiocb* const* requests, int count, sigevent* notice) {
  for (int i = 0; i < count; ++i) {
    if (requests[i] != nullptr) hand_back_for_good(requests[i]->aio_fildes, kAsynchronous);
  }
  return libc::lio_listio(mode, requests, count, notice);
}
DTS_ALIAS(lio_listio64, lio_listio);

}  // namespace dts::preload
