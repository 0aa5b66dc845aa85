// A call that goes on in the engine's thread.
#pragma once

#include <poll.h>
#include <sys/eventfd.h>

#include <atomic>
#include <cerrno>
#include <cmath>

#include "base/fd.h"
#include "base/fork.h"
#include "dts/callbacks.h"
#include "frontends/python/native/calls.h"

namespace dts::python {

// Its descriptor becomes readable when the call has ended, so a thread or an event loop can wait.
template <typename T>
class Pending {
 public:
  // `start` takes the call's callback, and returns its Cancel.
  template <typename Start>
  Pending(Engine engine, Start start)
      : engine_(std::move(engine)), ended_(eventfd(0, EFD_CLOEXEC)) {
    if (!ended_) throw Exception(error_from_errno("eventfd", errno));
    process_.claim();
    cancel_ = without_gil([&] {
      return start([this](Result<T> result) {
        const int ended = ended_.get();
        result_.emplace(std::move(result));
        has_result_ = true;
        eventfd_write(ended, 1);
      });
    });
  }
  ~Pending() {
    if (!process_.is_inherited()) end();
  }

  int fd() const { return ended_.get(); }
  // Returns whether it has ended.
  bool wait(double seconds) const {
    return without_gil([&] { return has_ended(static_cast<int>(std::ceil(seconds * 1000))); });
  }
  // The call may still have succeeded.
  void cancel() {
    without_gil([&] { return end(), true; });
  }
  // Once it has ended.
  bool has_succeeded() const { return has_result_ && result_.value().code() == Errc::kOk; }
  T take() { return std::move(result_.value()).value(); }

 private:
  bool has_ended(int milliseconds) const {
    pollfd one{ended_.get(), POLLIN, 0};
    return poll(&one, 1, milliseconds) == 1 && has_result_;
  }
  void end() {
    if (!has_ended(0) && cancel_) cancel_();
    while (!has_ended(-1)) {
    }
  }

  Engine engine_;
  ProcessTag process_;
  Fd ended_;
  Callbacks::Cancel cancel_;
  std::optional<Result<T>> result_;
  std::atomic<bool> has_result_ = false;
};

}  // namespace dts::python
