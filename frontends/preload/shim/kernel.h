// System calls for the shim's own use. Unlike libc's, none is a point at which a thread can be
// cancelled, so they are safe under the lock.
#pragma once

#include <sys/syscall.h>

#include <cerrno>
#include <ctime>

#include "base/time.h"
#include "frontends/preload/shim/libc.h"

namespace dts::preload::kernel {

// Returns the result or the negated error number, and leaves errno unchanged.
template <typename... Arguments>
long call(long number, Arguments... arguments) {
  const int saved = errno;
  const long result = libc::syscall(number, (long)arguments...);
  const long failure = -errno;
  errno = saved;
  return result == -1 ? failure : result;
}

// Converts a result of call() to libc's convention of -1 and errno.
inline long as_libc(long result) {
  if (result >= 0) return result;
  errno = static_cast<int>(-result);
  return -1;
}

inline Duration to_duration(const timespec& time) {
  constexpr time_t kSecondsMax = time_t{1} << 32;
  if (time.tv_sec >= kSecondsMax) return kForever;
  return std::chrono::seconds(time.tv_sec) + Duration(time.tv_nsec);
}

inline timespec to_timespec(Duration duration) {
  const auto seconds = std::chrono::duration_cast<std::chrono::seconds>(duration);
  return {seconds.count(), (duration - seconds).count()};
}

inline TimePoint now(clockid_t clock = CLOCK_MONOTONIC) {
  timespec time{};
  clock_gettime(clock, &time);
  return TimePoint(to_duration(time));
}

// The poll() events that `fd` has now.
inline std::uint32_t poll_now(int fd) {
  pollfd one{fd, POLLIN | POLLPRI | POLLOUT | POLLRDHUP, 0};
  const timespec zero{};
  while (call(SYS_ppoll, &one, 1, &zero, 0, 0) == -EINTR) {
  }
  return static_cast<std::uint16_t>(one.revents);
}

template <typename T>
bool get_option(int fd, int level, int name, T& value) {
  socklen_t size = sizeof(value);
  return call(SYS_getsockopt, fd, level, name, &value, &size) == 0;
}

template <typename T>
void set_option(int fd, int level, int name, const T& value) {
  call(SYS_setsockopt, fd, level, name, &value, sizeof(value));
}

inline void notify(int eventfd) {
  const std::uint64_t one = 1;
  call(SYS_write, eventfd, &one, sizeof(one));
}

}  // namespace dts::preload::kernel
