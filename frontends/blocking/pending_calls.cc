#include "frontends/blocking/pending_calls.h"

#include "dts/worker/worker_access.h"

namespace dts::blocking {
namespace {

constexpr const char* kNeverPosted = "timed out; the operation was never posted";
constexpr const char* kStillPending = "timed out; the operation is still pending";

}  // namespace

PendingCalls::PendingCalls(Worker& worker, ConnectionId id, Timers& timers)
    : worker_(worker),
      id_(id),
      timers_(timers),
      receives_(worker, id, timers),
      connecting_(timers),
      unposted_(timers),
      closers_(timers) {}

void PendingCalls::wait_until_connected(Deadline deadline, Callback<> done) {
  connecting_.push(std::move(done), deadline, "timed out");
}

void PendingCalls::submit(Request request, Deadline deadline, Callback<std::uint64_t> done) {
  if (final_) return done(ending());
  unposted_.push(std::move(done), deadline, kNeverPosted, std::move(request));
  post_waiting();
}

void PendingCalls::post_waiting() {
  while (!unposted_.empty()) {
    if (!if_memory_allows([this] { posted_.emplace_back(); })) {
      return unposted_.fail_all(out_of_memory());
    }
    const Result<std::size_t> taken = worker_.post(id_, unposted_.front().options.operation);
    if (!taken || *taken == 0) {
      posted_.pop_back();
      if (!taken) unposted_.fail_all(taken.error());
      return;
    }
    auto waiter = unposted_.pass_on();
    close_posted_ |= waiter.options.operation.kind == Operation::Kind::kClose;
    Posted& posted = posted_.back();
    posted = {std::move(waiter.options), std::move(waiter.done), waiter.deadline};
    timers_.add(posted.deadline, [this, &posted] {
      if (posted.request.in_place) return worker_.abort(id_);
      std::exchange(posted.done, nullptr)(make_error(Errc::kTimedOut, kStillPending));
    });
  }
}

void PendingCalls::close(Deadline deadline, Callback<> done) {
  submit({Operation::close()}, deadline,
         [this, deadline, done = std::move(done)](const Result<std::uint64_t>& step) mutable {
           on_close_step(step, deadline, std::move(done));
         });
}

// The close has completed, timed out, or been refused because the connection is already ending.
void PendingCalls::on_close_step(const Result<std::uint64_t>& step, Deadline deadline,
                                 Callback<> done) {
  if (!step && step.code() != Errc::kClosed) return done(copy_error(step.error()));
  receives_.drop_held();
  if (final_) return done({});
  // The peer closed first, and only messages that nobody has received keep the connection.
  if (!close_posted_) worker_.abort(id_);
  // A close that has done its job does not time out on the local fence that follows.
  closers_.push(std::move(done), step || !close_posted_ ? Deadline() : deadline, kStillPending);
}

void PendingCalls::abort(Callback<> done) {
  receives_.drop_held();
  if (final_) return done({});
  worker_.abort(id_);
  closers_.push(std::move(done), {}, "");
}

void PendingCalls::wait_until_ended(Deadline deadline, Callback<> done) {
  if (final_) return done({});
  closers_.push(std::move(done), deadline, "timed out");
}

void PendingCalls::linger(Duration limit, std::function<void()> on_ended) {
  on_path_change = nullptr;
  receives_.drop_held();
  if (final_) return on_ended();
  on_ended_ = std::move(on_ended);
  if_memory_allows([&] { submit({Operation::close()}, {}, [](const auto&) {}); });
  runtime::WorkerAccess::linger(worker_, id_, limit, close_posted_ || !unposted_.empty());
}

void PendingCalls::mark_linger_awaited() {
  runtime::WorkerAccess::mark_linger_awaited(worker_, id_);
}

Result<ConnectionInfo> PendingCalls::info() const {
  if (final_) return *final_;
  return worker_.info(id_);
}

void PendingCalls::on_event(const Event& event) {
  switch (event.kind) {
    case Event::Kind::kConnected:
      return connecting_.succeed_all();
    case Event::Kind::kDone:
      return on_done(event);
    case Event::Kind::kMessage:
    case Event::Kind::kNotice:
      return receives_.on_event(event);
    case Event::Kind::kWritable:
      return post_waiting();
    case Event::Kind::kPathChanged:
    case Event::Kind::kSuspended:
      if (const auto now = on_path_change ? info() : Error{}) on_path_change(*now);
      return;
    case Event::Kind::kClosed:
      return on_closed(event.status);
  }
}

void PendingCalls::on_done(const Event& event) {
  const Posted posted = std::move(posted_.front());
  posted_.pop_front();
  timers_.cancel(posted.deadline);
  if (posted.done) {
    posted.done(event.status == Errc::kOk ? Result(event.value) : explain(event.status));
  }
  // A connection that has ended sends no kWritable, and its kClosed may wait for receives.
  post_waiting();
}

void PendingCalls::on_closed(Errc status) {
  Result<ConnectionInfo> last = worker_.info(id_);
  final_ = last ? std::move(*last) : ConnectionInfo{.state = ConnectionState::kClosed};
  if (final_->error.code != status) final_->error = make_error(status, to_string(status));
  connecting_.fail_all(ending());
  unposted_.fail_all(ending());
  receives_.end(ending());
  if (status != Errc::kOk) closers_.fail_all(ending());
  closers_.succeed_all();
  if (on_ended_) std::exchange(on_ended_, nullptr)();
}

Error PendingCalls::explain(Errc status) const {
  if (status == Errc::kNotApplied || status == Errc::kOutcomeUnknown) {
    return make_error(status, to_string(status), ": ", ending().message);
  }
  return make_error(status, to_string(status));
}

Error PendingCalls::ending() const {
  if (final_) {
    if (final_->error.code != Errc::kOk) return copy_error(final_->error);
  } else if (const auto now = worker_.info(id_); now && now->error.code != Errc::kOk) {
    return copy_error(now->error);
  }
  return make_error(Errc::kClosed, "the connection is closed");
}

}  // namespace dts::blocking
