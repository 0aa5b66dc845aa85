// System calls for the shim's own use. Unlike libc's, they leave errno alone and are not points at
// which a thread can be cancelled. sandbox.cc must list each that is made after start-up.
#pragma once

#include <sys/syscall.h>

#include <cerrno>
#include <utility>

#include "frontends/preload/shim/libc.h"

namespace dts::preload::kernel {

// Returns the result or the negated error number.
template <typename... Arguments>
long call(long number, Arguments... arguments) {
  const int saved = errno;
  const long result = libc::syscall(number, (long)arguments...);
  const long failure = -errno;
  errno = saved;
  return result == -1 ? failure : result;
}

// As call(), and repeats a call that a signal interrupts.
template <typename... Arguments>
long retry(long number, Arguments... arguments) {
  long result = 0;
  do result = call(number, arguments...);
  while (result == -EINTR);
  return result;
}

// Converts a result of call() to libc's convention of -1 and errno.
inline int as_libc(long result) {
  if (result >= 0) return static_cast<int>(result);
  errno = static_cast<int>(-result);
  return -1;
}

template <typename T>
bool get_option(int fd, int level, int name, T& value) {
  socklen_t size = sizeof(value);
  return call(SYS_getsockopt, fd, level, name, &value, &size) == 0;
}

// Owns a descriptor. It takes a result of call(), so a negative one is no descriptor.
class Fd {
 public:
  explicit Fd(long fd = -1) : fd_(static_cast<int>(fd)) {}
  Fd(const Fd&) = delete;
  Fd& operator=(const Fd&) = delete;
  ~Fd() { reset(); }

  explicit operator bool() const { return fd_ >= 0; }
  int get() const { return fd_; }
  void reset(long fd = -1) {
    const int old = std::exchange(fd_, static_cast<int>(fd));
    if (old >= 0) call(SYS_close, old);
  }

 private:
  int fd_;
};

}  // namespace dts::preload::kernel
