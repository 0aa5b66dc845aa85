// Symbol lookup: the next definition of each name that the shim wraps.
#pragma once

#include <aio.h>
#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/select.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>

namespace dts::preload::libc {

void* find_next(const char* name);

// Calls libc's own version of a wrapped function, which it looks up on first use. Any thread may
// call it.
template <typename Function>
class Next {
 public:
  constexpr explicit Next(const char* name) : name_(name) {}

  Function* get() {
    void* found = address_.load(std::memory_order_relaxed);
    if (found == nullptr) [[unlikely]]
      address_.store(found = find_next(name_), std::memory_order_relaxed);
    return reinterpret_cast<Function*>(found);
  }
  template <typename... Arguments>
  auto operator()(Arguments... arguments) {
    return get()(arguments...);
  }

 private:
  const char* name_;
  std::atomic<void*> address_ = nullptr;
};

// The "safe" calls are looked up at start-up, because they may be made where dlsym() is unsafe: in
// a signal handler, or in a child of vfork().
// clang-format off
#define DTS_SAFE_CALLS(X) \
  X(accept) X(accept4) X(close) X(close_range) X(connect) X(dup) X(dup2) X(dup3) X(epoll_ctl) \
  X(epoll_pwait) X(epoll_wait) X(execve) X(execveat) X(execvpe) X(fcntl) X(fexecve) X(fork) \
  X(_Fork) X(_exit) X(getsockopt) X(ioctl) X(listen) X(poll) X(ppoll) X(pselect) X(read) \
  X(readv) X(recv) X(recvfrom) X(recvmsg) X(select) X(send) X(sendmsg) X(sendto) X(setsockopt) \
  X(shutdown) X(sigaction) X(signal) X(socket) X(syscall) X(write) X(writev)
#define DTS_OTHER_CALLS(X) \
  X(aio_read) X(aio_write) X(closefrom) X(daemon) X(epoll_create) X(epoll_create1) \
  X(epoll_pwait2) X(fdopen) X(lio_listio) X(popen) X(posix_spawn) \
  X(posix_spawn_file_actions_adddup2) X(posix_spawnp) X(preadv2) X(pwritev2) X(fopencookie) \
  X(recvmmsg) X(sendfile) X(sendmmsg) X(splice) X(system) X(sysv_signal) X(vdprintf) X(vfork)
// clang-format on

// NOLINTBEGIN(readability-identifier-naming): libc's names.
#define DTS_DECLARE(name) inline constinit Next<decltype(::name)> name{#name};
DTS_SAFE_CALLS(DTS_DECLARE)
DTS_OTHER_CALLS(DTS_DECLARE)
#undef DTS_DECLARE
// NOLINTEND(readability-identifier-naming)
inline constinit Next<int(int, int, const char*, va_list)> vdprintf_chk{"__vdprintf_chk"};
inline constinit Next<int(void (*)(), void (*)(), void (*)(), void*)> register_atfork{
    "__register_atfork"};

void find_safe_calls();

}  // namespace dts::preload::libc
