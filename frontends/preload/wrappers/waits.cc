// The wrappers that wait for readiness.
#include <algorithm>

#include "frontends/preload/shim/descriptors.h"
#include "frontends/preload/shim/epoll_wait.h"
#include "frontends/preload/shim/polling.h"
#include "frontends/preload/wrappers/wrap.h"

namespace dts::preload {
namespace {

Duration duration_of(int ms) { return ms < 0 ? kForever : Duration(std::chrono::milliseconds(ms)); }
Duration duration_of(const timespec* time) {
  return time != nullptr ? kernel::to_duration(*time) : kForever;
}

bool is_valid(const timespec* time) {
  return time == nullptr ||
         (time->tv_sec >= 0 && time->tv_nsec >= 0 && time->tv_nsec < 1'000'000'000);
}

template <typename Real>
int poll_with(pollfd* fds, nfds_t count, Duration timeout, const sigset_t* mask, Real real) {
  if (table::end == 0 || fds == nullptr || count > table::kDescriptorsMax) return real();
  if (PlainPoll plain;
      std::all_of(fds, fds + count, [&](const pollfd& fd) { return plain.add(fd.fd); })) {
    return real();
  }
  return static_cast<int>(
      kernel::as_libc(poll_slowly({fds, count}, after(kernel::now(), timeout), mask)));
}

// If the shim has served it, `afterwards` gets the time that was left.
template <typename Real, typename After>
int select_with(int end, const std::array<fd_set*, 3>& sets, Duration timeout, const sigset_t* mask,
                Real real, After afterwards) {
  if (PlainPoll plain;
      all_selected(std::min(end, table::end.load()), sets, [&](int fd) { return plain.add(fd); })) {
    return real();
  }
  // Programs pass their descriptor limit, and rely on the kernel to stop at the end of its table.
  if (end > FD_SETSIZE) {
    int last = std::max(table::end.load(), FD_SETSIZE);
    while (last < end && kernel::call(SYS_fcntl, last, F_GETFD) >= 0) ++last;
    end = kernel::call(SYS_fcntl, end - 1, F_GETFD) >= 0 ? end : std::min(end, last);
  }
  const TimePoint deadline = after(kernel::now(), timeout);
  const long result = select_slowly(end, sets, deadline, mask);
  afterwards(std::max(deadline - kernel::now(), Duration::zero()));
  return static_cast<int>(kernel::as_libc(result));
}

}  // namespace

DTS_WRAP(int, poll, pollfd* fds, nfds_t count, int timeout_ms) {
  return poll_with(fds, count, duration_of(timeout_ms), nullptr,
                   [&] { return libc::poll(fds, count, timeout_ms); });
}
DTS_WRAP(int, __poll_chk, pollfd* fds, nfds_t count, int timeout_ms, size_t room) {
  if (count > room / sizeof(pollfd)) __chk_fail();
  return wrap_poll(fds, count, timeout_ms);
}
DTS_WRAP(int, ppoll, pollfd* fds, nfds_t count, const timespec* timeout, const sigset_t* mask) {
  const auto real = [&] { return libc::ppoll(fds, count, timeout, mask); };
  return is_valid(timeout) ? poll_with(fds, count, duration_of(timeout), mask, real) : real();
}
DTS_WRAP(int, __ppoll_chk, pollfd* fds, nfds_t count, const timespec* timeout, const sigset_t* mask,
         size_t room) {
  if (count > room / sizeof(pollfd)) __chk_fail();
  return wrap_ppoll(fds, count, timeout, mask);
}

DTS_WRAP(int, select, int end, fd_set* reads, fd_set* writes, fd_set* others, timeval* timeout) {
  const auto real = [&] { return libc::select(end, reads, writes, others, timeout); };
  if (timeout != nullptr && (timeout->tv_sec < 0 || timeout->tv_usec < 0)) return real();
  const timespec exact =
      timeout == nullptr
          ? timespec{}
          : timespec{timeout->tv_sec, std::min<long>(timeout->tv_usec, INT32_MAX) * 1000};
  return select_with(end, {reads, writes, others},
                     duration_of(timeout != nullptr ? &exact : nullptr), nullptr, real,
                     [&](Duration left) {
                       const timespec rest = kernel::to_timespec(left);
                       if (timeout != nullptr) *timeout = {rest.tv_sec, rest.tv_nsec / 1000};
                     });
}
DTS_WRAP(int, pselect, int end, fd_set* reads, fd_set* writes, fd_set* others,
         const timespec* timeout, const sigset_t* mask) {
  const auto real = [&] { return libc::pselect(end, reads, writes, others, timeout, mask); };
  if (!is_valid(timeout)) return real();
  return select_with(end, {reads, writes, others}, duration_of(timeout), mask, real,
                     [](Duration) {});
}

DTS_WRAP(int, epoll_create, int size) {
  const int fd = libc::epoll_create(size);
  on_epoll_create(fd);
  return fd;
}
DTS_WRAP(int, epoll_create1, int flags) {
  const int fd = libc::epoll_create1(flags);
  on_epoll_create(fd);
  return fd;
}
DTS_WRAP(int, epoll_ctl, int set, int operation, int fd, epoll_event* interest) {
  return control_epoll(set, operation, fd, interest);
}
DTS_WRAP(int, epoll_wait, int set, epoll_event* events, int room, int timeout_ms) {
  return wait_for_events(set, events, room, duration_of(timeout_ms), nullptr,
                         [&] { return libc::epoll_wait(set, events, room, timeout_ms); });
}
DTS_WRAP(int, epoll_pwait, int set, epoll_event* events, int room, int timeout_ms,
         const sigset_t* mask) {
  return wait_for_events(set, events, room, duration_of(timeout_ms), mask,
                         [&] { return libc::epoll_pwait(set, events, room, timeout_ms, mask); });
}
DTS_WRAP(int, epoll_pwait2, int set, epoll_event* events, int room, const timespec* timeout,
         const sigset_t* mask) {
  const auto real = [&] { return libc::epoll_pwait2(set, events, room, timeout, mask); };
  return is_valid(timeout) ? wait_for_events(set, events, room, duration_of(timeout), mask, real)
                           : real();
}

}  // namespace dts::preload
