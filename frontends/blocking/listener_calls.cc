#include "frontends/blocking/listener_calls.h"

#include "frontends/blocking/engine_state.h"

namespace dts::blocking {
namespace {

Error closed_error() { return make_error(Errc::kClosed, "the listener is closed"); }

}  // namespace

void AcceptCall::begin() { listener_.accept(*this); }

void ReceiveAnyCall::begin() { listener_.receive(*this); }

void ListenerCalls::Member::on_ready() {
  if (!progress::ListHook<>::is_linked()) listener.ready_.push_back(*this);
  listener.engine_.serve_soon(listener);
}

void ListenerCalls::accept(AcceptCall& call) {
  if (closed_) return call.finish(closed_error());
  accepts_.push_back(call);
  serve_accepts();
}

void ListenerCalls::receive(ReceiveAnyCall& call) {
  if (closed_) return call.finish(closed_error());
  receives_.push_back(call);
  serve();
}

void ListenerCalls::offer(const std::shared_ptr<ConnectionCalls>& connection) {
  // connections_max bounds the live connections, so only ended ones can overfill the queue.
  if (members_.size() >= engine_.context().config().connections_max) drop_ended();
  Member& member =
      members_.try_emplace(connection->endpoint().id(), *this, connection).first->second;
  connection->set_owner(&member);
  unaccepted_.push_back(member);
  unwatched_.push_back(member);
  serve_accepts();
  engine_.serve_soon(*this);
}

void ListenerCalls::drop_ended() {
  for (auto next = unaccepted_.begin(); next != unaccepted_.end();) {
    Member& member = *next++;
    ConnectionCalls& connection = *member.connection;
    if (!connection.is_served() && connection.endpoint().has_ended() &&
        !connection.receives().holds_message()) {
      remove(member);
    }
  }
}

void ListenerCalls::serve_accepts() {
  for (; !accepts_.empty() && !unaccepted_.empty(); unaccepted_.pop_front()) {
    AcceptCall& call = accepts_.front();
    call.connection = unaccepted_.front().connection;
    call.finish();
  }
}

void ListenerCalls::serve() {
  while (!receives_.empty()) {
    ReceiveAnyCall& call = receives_.front();
    // Each round yields one message of every connection that has one. Waiting for its end also
    // bounds the messages that are held for connections that have closed.
    if (ready_.empty()) watch_all(call.bytes_max);
    if (ready_.empty()) return;
    Member& member = ready_.front();
    ready_.pop_front();
    if (auto taken = member.connection->receives().take(call.bytes_max)) {
      deliver(member, call, std::move(*taken));
    }
  }
}

void ListenerCalls::watch_all(std::size_t bytes_max) {
  while (!unwatched_.empty()) {
    Member& member = unwatched_.front();
    unwatched_.pop_front();
    member.connection->receives().watch(&member, bytes_max);
  }
}

void ListenerCalls::deliver(Member& member, ReceiveAnyCall& call, Result<Message> message) {
  // Running out of memory fails the call, and is not the end of the connection.
  const bool ends =
      !message && (message.code() != Errc::kExhausted || member.connection->endpoint().has_ended());
  if (!ends) unwatched_.push_back(member);
  if (!message && !ends) return call.finish(copy_error(message.error()));
  member.connection->set_served();
  // The caller gets a new handle, or else the listener's own if the listener is done with it.
  if (!ends || !member.is_unaccepted()) member.connection->add_handle();
  call.connection = ends ? remove(member) : member.connection;
  call.message = std::move(message);
  call.finish();
}

std::shared_ptr<ConnectionCalls> ListenerCalls::remove(Member& member) {
  std::shared_ptr<ConnectionCalls> connection = std::move(member.connection);
  connection->set_owner(nullptr);
  connection->receives().watch(nullptr);
  members_.erase(connection->endpoint().id());
  return connection;
}

void ListenerCalls::close() {
  closed_ = true;
  unlink();
  while (!members_.empty()) {
    Member& member = members_.begin()->second;
    const bool has_handle = member.is_unaccepted();
    const std::shared_ptr<ConnectionCalls> connection = remove(member);
    if (!has_handle || !connection->drop_handle()) continue;
    if (connection->is_served()) {
      engine_.linger(*connection);
    } else {
      connection->abort();
    }
  }
  finish_all(accepts_, closed_error());
  finish_all(receives_, closed_error());
}

}  // namespace dts::blocking
