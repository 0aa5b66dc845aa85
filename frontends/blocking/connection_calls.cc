#include "frontends/blocking/connection_calls.h"

namespace dts::blocking {
namespace {

constexpr Operation kClose{.kind = Operation::Kind::kClose};

}  // namespace

void EndCall::begin() {
  if (how_ == How::kAbort) connection_.abort();
  connection_.wait_until_ended(*this);
}

CloseCall::CloseCall(ConnectionCalls& connection)
    : connection_(connection), step_(connection.operations(), {&kClose, 1}, {&result_, 1}) {}

// The close has completed, has been given up, or was refused because the connection is ending.
void CloseCall::on_finished() {
  if (step_.failed() && step_.error().code != Errc::kClosed)
    return finish(copy_error(step_.error()));
  const bool posted = connection_.operations().close_posted();
  // If the peer closed first, only messages that nobody has received keep the connection.
  posted ? connection_.receives().drop_held() : connection_.abort();
  // A close that has done its job does not time out on the local fence that follows.
  needs_peer_ = step_.failed() && posted;
  connection_.wait_until_ended(*this);
}

void CloseCall::withdraw(progress::Lock& lock, Errc why) {
  if (!step_.finished()) return step_.give_up(lock, why);
  if (needs_peer_) finish(make_error(why, to_string(why), "; the operation is still pending"));
}

ConnectionCalls::ConnectionCalls(progress::ProgressEngine& engine, BufferReleases& releases,
                                 ConnectionId id)
    : engine_(engine),
      endpoint_(engine.worker(), releases, id),
      operations_(engine, endpoint_),
      receives_(endpoint_),
      last_close_(operations_, {&kClose, 1}, {&last_close_result_, 1}) {}

const std::shared_ptr<progress::PathCallbacks>& ConnectionCalls::path_callbacks() {
  if (!path_callbacks_) {
    path_callbacks_ = std::make_shared<progress::PathCallbacks>(engine_, endpoint_.id());
  }
  return path_callbacks_;
}

void ConnectionCalls::wait_until_ended(Call& call) {
  endpoint_.has_ended() ? call.finish() : ending_.push_back(call);
}

void ConnectionCalls::abort() {
  endpoint_.abort();
  receives_.drop_held();
}

void ConnectionCalls::on_event(const Event& event) {
  switch (event.kind) {
    case Event::Kind::kConnected:
      return finish_all(connecting_, {});
    case Event::Kind::kDone:
      return operations_.on_done(event);
    case Event::Kind::kMessage:
    case Event::Kind::kNotice:
      return receives_.on_event(event);
    case Event::Kind::kWritable:
      operations_.post_waiting();
      return receives_.serve();
    case Event::Kind::kPathChanged:
    case Event::Kind::kSuspended:
      if (path_callbacks_) path_callbacks_->on_path_change();
      return;
    case Event::Kind::kClosed:
      return on_closed(event.status);
  }
}

void ConnectionCalls::on_closed(Errc status) {
  endpoint_.end(status);
  const Error why = endpoint_.ending();
  finish_all(connecting_, why);
  operations_.end();
  receives_.serve();
  finish_all(ending_, status == Errc::kOk ? Error() : copy_error(why));
}

bool ConnectionCalls::drop_handle() {
  if (--handles_ != 0) return false;
  if (owner_ != nullptr) owner_->on_last_handle_gone();
  return true;
}

std::shared_ptr<progress::PathCallbacks> ConnectionCalls::linger(Duration limit) {
  receives_.drop_held();
  if (!endpoint_.has_ended()) {
    lingers_ = true;
    last_close_.start(*this);
    endpoint_.worker().linger(endpoint_.id(), limit,
                              operations_.close_posted() || operations_.has_unposted());
  }
  if (path_callbacks_) path_callbacks_->retire();
  return std::move(path_callbacks_);
}

void ConnectionCalls::mark_linger_awaited() {
  if (auto* connection = endpoint_.worker().find(endpoint_.id())) connection->mark_linger_awaited();
}

}  // namespace dts::blocking
