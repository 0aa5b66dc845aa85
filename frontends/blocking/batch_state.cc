#include "frontends/blocking/batch_state.h"

#include <sys/eventfd.h>

#include <cerrno>

namespace dts::blocking {

Result<> BatchState::start() {
  const progress::Lock lock(engine_.progress());
  if (!lock) return lock.refusal();
  engine_.dispatch();
  // Messages that had arrived can still be received after the end.
  const Endpoint& endpoint = connection_->endpoint();
  if (call_.has_only_receives() ? endpoint.has_ended() && !connection_->receives().holds_message()
                                : endpoint.is_closing()) {
    const Error why = endpoint.ending();
    return make_error(why.code, "submit: ", why.message);
  }
  engine_.progress().begin_async();
  call_.start(*this);
  engine_.dispatch();
  return {};
}

void BatchState::on_finished() {
  progress::ProgressEngine& progress = engine_.progress();
  finished_ = true;
  progress.end_async();
  if (waiter_ != nullptr) progress.wake(*waiter_);
  for (Canceller& canceller : cancellers_) progress.wake(canceller.waiter);
  if (readable_) eventfd_write(readable_.get(), 1);
}

Result<> BatchState::check_wait() const {
  if (reported_)
    return make_error(Errc::kInvalidArgument, "this batch has already been waited for");
  if (waiter_ == nullptr) return {};
  return make_error(Errc::kInvalidArgument, "another call is already waiting for this batch");
}

Result<> BatchState::report() {
  reported_ = true;
  return call_.failed() ? copy_error(call_.error()) : Result<>();
}

Result<int> BatchState::fd() {
  if (!readable_) readable_.reset(eventfd(finished_ ? 1 : 0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!readable_) return error_from_errno("eventfd", errno);
  return readable_.get();
}

void BatchState::cancel(progress::Lock& lock) {
  engine_.give_up_call(lock, call_, Errc::kCancelled);
  Canceller canceller;
  cancellers_.push_back(canceller);
  engine_.progress().wait(lock, canceller.waiter, kNever, [this] { return finished(); });
}

}  // namespace dts::blocking
