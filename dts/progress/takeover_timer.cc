#include "dts/progress/takeover_timer.h"

#include <poll.h>
#include <sys/timerfd.h>

#include <array>
#include <cerrno>

#include "base/fork.h"

namespace dts::progress {

TakeoverTimer::~TakeoverTimer() { close_in_child(timer_.get(), false); }

Result<> TakeoverTimer::open() {
  timer_.reset(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK));
  if (!timer_) return error_from_errno("timerfd_create", errno);
  close_in_child(timer_.get(), true);
  return {};
}

void TakeoverTimer::set(TimePoint due) {
  if (due == due_ || has_fired()) return;
  due_ = due;
  itimerspec setting{};  // Zero disarms.
  if (due != kNever) setting.it_value = to_timespec(due.time_since_epoch());
  timerfd_settime(timer_.get(), TFD_TIMER_ABSTIME, &setting, nullptr);
}

void TakeoverTimer::expire(TimePoint now) {
  if (now < due_) return;
  due_ = now;  // So that set() does not ignore this.
  set(kNever);
}

void TakeoverTimer::wait(int fd) const {
  std::array both{pollfd{.fd = timer_.get(), .events = POLLIN}, pollfd{.fd = fd, .events = POLLIN}};
  poll(both.data(), both.size(), -1);
}

}  // namespace dts::progress
