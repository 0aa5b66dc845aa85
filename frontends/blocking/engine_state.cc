#include "frontends/blocking/engine_state.h"

#include <algorithm>

#include "frontends/blocking/await.h"

namespace dts::blocking {
namespace {

using progress::ProgressEngine;
using progress::Waiter;

constexpr Duration kDestructorWaitMax = std::chrono::seconds(5);

}  // namespace

void ConnectCall::begin() {
  runtime::WorkerImpl& worker = engine_.progress().worker();
  const Result<ConnectionId> id =
      role_ ? worker.adopt(std::move(socket_), *role_) : worker.connect(addresses_);
  if (!id) return finish(copy_error(id.error()));
  connection = engine_.add_connection(*id);
  connection->wait_until_connected(*this);
}

void ConnectCall::withdraw(progress::Lock& /*lock*/, Errc why) {
  set_error(make_error(why, to_string(why)));
  unlink();
  connection->abort();
  connection->wait_until_ended(*this);
}

Result<std::shared_ptr<EngineState>> EngineState::start(const Context& context) {
  return catch_out_of_memory([&]() -> Result<std::shared_ptr<EngineState>> {
    Result<runtime::OwnedWorker> worker = runtime::make_worker(context);
    if (!worker) return worker.error();
    const std::shared_ptr<EngineState> engine(new EngineState(context, std::move(*worker)),
                                              [](EngineState* state) {
                                                if (state->progress_.can_lock()) delete state;
                                              });
    if (const Result<> started = engine->progress_.start(); !started) return started.error();
    return engine;
  });
}

EngineState::EngineState(Context context, runtime::OwnedWorker worker)
    : context_(std::move(context)),
      progress_(std::move(worker), *this, ProgressEngine::CallbackThread::kBackground),
      releases_(progress_.worker()) {}

EngineState::~EngineState() {
  {
    progress::Lock lock(progress_);
    for (const auto& [id, connection] : connections_) connection->mark_linger_awaited();
    Waiter waiter(Waiter::Interrupts::kIgnore);
    destructor_ = &waiter;
    progress_.wait(lock, waiter, kNever, [this] { return lingering_ == 0; });
    destructor_ = nullptr;
  }
  progress_.stop();  // The worker may hold buffers of the connections'.
}

void EngineState::dispatch() {
  runtime::WorkerImpl& worker = progress_.worker();
  while (worker.has_events() || !listeners_due_.empty()) {
    if (worker.has_events()) {
      for (const Event& event : worker.take_events()) on_event(event);
    } else {
      ListenerCalls& listener = listeners_due_.front();
      listeners_due_.pop_front();
      listener.serve();
    }
  }
}

void EngineState::start_call(Call& call, Call::Observer& observer) {
  dispatch();
  if (!if_memory_allows([&] { call.start(observer); })) call.finish(out_of_memory());
  dispatch();
}

void EngineState::give_up_call(progress::Lock& lock, Call& call, Errc why) {
  dispatch();
  call.give_up(lock, why);
  dispatch();
}

void EngineState::on_progress() {
  dispatch();
  releases_.review();
  progress_.worker().remove_reported();
}

void EngineState::on_event(const Event& event) {
  const auto found = connections_.find(event.connection);
  if (found == connections_.end()) {
    if (event.kind == Event::Kind::kConnected) on_accepted(event);
    return;
  }
  found->second->on_event(event);
  if (event.kind != Event::Kind::kClosed) return;
  if (found->second->lingers() && --lingering_ == 0) {
    slow_peer_until_ = {};
    if (destructor_ != nullptr) progress_.wake(*destructor_);
  }
  connections_.erase(found);
}

void EngineState::on_accepted(const Event& event) {
  const auto listener = listeners_.find(event.id);
  if (listener == listeners_.end() ||
      !if_memory_allows([&] { listener->second->offer(add_connection(event.connection)); })) {
    progress_.worker().abort(event.connection);
  }
}

void EngineState::on_exit() {
  while (!connections_.empty()) {
    on_event({Event::Kind::kClosed, Errc::kUnsupported, connections_.begin()->first});
  }
  releases_.finish_every_call();
  for (const auto& [id, listener] : listeners_) listener->close();
}

Result<std::shared_ptr<ListenerCalls>> EngineState::listen(const Address& address,
                                                           const ListenOptions& options) {
  const Result<ListenerInfo> info = progress_.worker().listen(address, options);
  if (!info) return info.error();
  try {
    return listeners_[info->id] = std::make_shared<ListenerCalls>(*this, *info);
  } catch (const std::bad_alloc&) {
    progress_.worker().stop_listening(info->id);
    throw;
  }
}

void EngineState::stop_listening(ListenerCalls& listener) {
  listener.close();
  const std::uint64_t id = listener.info().id;
  if (listeners_.erase(id) != 0) progress_.worker().stop_listening(id);
}

const std::shared_ptr<ConnectionCalls>& EngineState::add_connection(ConnectionId id) {
  try {
    return connections_[id] = std::make_shared<ConnectionCalls>(progress_, releases_, id);
  } catch (const std::bad_alloc&) {
    progress_.worker().abort(id);
    throw;
  }
}

Duration EngineState::destructor_wait() const {
  return std::min(kDestructorWaitMax, context_.config().session_timeout / 8);
}

std::shared_ptr<progress::PathCallbacks> EngineState::linger(ConnectionCalls& connection) {
  // After one destructor has waited in vain, that wait counts against the others' limit too.
  const bool follows_slow_peer = Clock::now() < slow_peer_until_;
  auto callbacks = connection.linger(context_.config().session_timeout -
                                     (follows_slow_peer ? destructor_wait() : Duration()));
  if (connection.lingers()) ++lingering_;
  return callbacks;
}

void EngineState::await_linger(progress::Lock& lock, ConnectionCalls& connection) {
  if (connection.is_served() || Clock::now() < slow_peer_until_) return;
  connection.mark_linger_awaited();
  EndCall ended(connection, EndCall::How::kWait);
  run(*this, lock, ended, Clock::now() + destructor_wait(), Waiter::Interrupts::kIgnore);
  if (!connection.endpoint().has_ended()) {
    slow_peer_until_ = Clock::now() + context_.config().session_timeout;
  }
}

}  // namespace dts::blocking
