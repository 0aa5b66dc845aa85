// The wrapper of syscall(), by which a program can make any of the other calls.
#include <array>
#include <cstdarg>

#include "frontends/preload/shim/descriptors.h"
#include "frontends/preload/shim/engine.h"
#include "frontends/preload/shim/lifecycle.h"
#include "frontends/preload/wrappers/wrap.h"

namespace dts::preload {

// The other wrappers, as functions of six words, which is how the arguments are passed anyway.
// clang-format off
#define DTS_FORWARDED(X) \
  X(accept) X(accept4) X(close) X(close_range) X(connect) X(dup) X(dup3) X(epoll_create1) \
  X(epoll_ctl) X(epoll_pwait) X(execve) X(execveat) X(fcntl) X(getsockopt) X(ioctl) X(listen) \
  X(ppoll) X(setsockopt) X(shutdown) X(socket) X(recvmmsg) X(sendmmsg)
#define DTS_FORWARDED_SIZES(X) \
  X(read) X(readv) X(recvfrom) X(recvmsg) X(sendfile) X(sendmsg) X(sendto) X(splice) X(write) \
  X(writev)
// clang-format on
#ifdef SYS_poll
#define DTS_FORWARDED_OLD(X) X(dup2) X(epoll_create) X(epoll_wait) X(poll) X(select)
#else
#define DTS_FORWARDED_OLD(X)
#endif

#define DTS_DECLARE(result, name) \
  extern "C" result forward_##name(long, long, long, long, long, long) __asm__(#name);
#define DTS_DECLARE_INT(name) DTS_DECLARE(int, name)
#define DTS_DECLARE_SIZE(name) DTS_DECLARE(ssize_t, name)
DTS_FORWARDED(DTS_DECLARE_INT)
DTS_FORWARDED_OLD(DTS_DECLARE_INT)
DTS_FORWARDED_SIZES(DTS_DECLARE_SIZE)

namespace {

// An io_uring can read and write any socket without the shim seeing it.
void before_io_uring() {
  constexpr const char* kReason = "the program uses io_uring";
  if (const ShimLock guard; !is_vfork_child()) engine::set_problem(kReason);
  for (int fd = 0; fd < table::end; ++fd) hand_back_for_good(fd, kReason);
}

}  // namespace

DTS_WRAP(long, syscall, long number, ...) {
  std::array<long, 6> w{};
  va_list arguments;
  va_start(arguments, number);
  for (long& word : w) word = va_arg(arguments, long);
  va_end(arguments);
  // An allocator may call syscall() while it starts up, when dlsym() is unsafe. With no socket
  // tracked yet, no other wrapper runs, so no other symbol is looked up.
  const bool intercepts = table::end != 0 && !is_own_call();
  switch (intercepts ? number : -1) {
#define DTS_CASE(name) \
  case SYS_##name:     \
    return forward_##name(w[0], w[1], w[2], w[3], w[4], w[5]);
    DTS_FORWARDED(DTS_CASE)
    DTS_FORWARDED_OLD(DTS_CASE)
    DTS_FORWARDED_SIZES(DTS_CASE)
    case SYS_preadv2:
    case SYS_pwritev2:
      hand_back_for_good(static_cast<int>(w[0]), "the program called preadv2 or pwritev2 on it");
      break;
    case SYS_exit_group:
      before_exit();
      break;
    default:
      break;
  }
  if (number == SYS_io_uring_setup && !is_own_call()) before_io_uring();
  return libc::syscall(number, w[0], w[1], w[2], w[3], w[4], w[5]);
}

}  // namespace dts::preload
