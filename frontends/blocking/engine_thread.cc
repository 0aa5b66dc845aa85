#include "frontends/blocking/engine_thread.h"

#include <pthread.h>

#include <algorithm>
#include <csignal>
#include <system_error>

#include "base/thread.h"
#include "dts/context/context_impl.h"

namespace dts::blocking {
namespace {

constexpr Duration kSleepMax = std::chrono::hours(1);
constexpr Duration kDestructorWaitMax = std::chrono::seconds(5);

}  // namespace

Result<std::shared_ptr<EngineThread>> EngineThread::start(const Context& context) try {
  Result<Worker> worker = Worker::create(context);
  if (!worker) return worker.error();
  const std::shared_ptr<EngineThread> engine_thread(new EngineThread(context, std::move(*worker)),
                                                    runtime::delete_unless_inherited<EngineThread>);
  engine_thread->process.claim();
  auto thread = start_thread("dts-engine", [self = engine_thread.get()] { self->loop(); });
  if (!thread) return thread.error();
  engine_thread->thread_ = std::move(*thread);
  return engine_thread;
} catch (const std::bad_alloc&) {
  return out_of_memory();
}

EngineThread::~EngineThread() {
  if (!thread_.joinable()) return;
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  worker_.wake();
  thread_.join();
}

void EngineThread::run(Task& task) {
  {
    const std::lock_guard lock(mutex_);
    *std::exchange(last_, &task.next) = &task;
  }
  worker_.wake();
}

void EngineThread::loop() {
  bool was_stopping = false;
  while (true) {
    std::unique_lock lock(mutex_);
    Task* task = std::exchange(first_, nullptr);
    last_ = &first_;
    const bool stopping = stopping_;
    lock.unlock();
    while (task != nullptr) std::exchange(task, task->next)->run();
    if (stopping && lingering_ == 0) return;
    if (stopping && !std::exchange(was_stopping, true)) {
      for (const auto& [id, calls] : connections_) calls->mark_linger_awaited();
    }
    poll(std::clamp(timers_.next() - Clock::now(), Duration::zero(), kSleepMax));
    if (const TimePoint now = Clock::now(); timers_.next() <= now) {
      // A receive that has just learned its message's size needs one more turn to take it.
      poll({});
      timers_.expire(now);
    }
  }
}

void EngineThread::poll(Duration timeout) {
  for (const Event& event : worker_.poll(timeout)) {
    const auto found = connections_.find(event.connection);
    if (found != connections_.end()) {
      found->second->on_event(event);
      if (event.kind == Event::Kind::kClosed) connections_.erase(found);
    } else if (event.kind == Event::Kind::kConnected) {
      on_accepted(event);
    } else if (event.kind == Event::Kind::kClosed && event.connection == ConnectionId{}) {
      // The process is exiting, and has ended every connection.
      for (const auto& [id, calls] : std::exchange(connections_, {})) calls->on_event(event);
    }
  }
}

void EngineThread::on_accepted(const Event& event) {
  const auto accept_queue = accept_queues_.find(event.id);
  if (accept_queue == accept_queues_.end() ||
      !if_memory_allows([&] { accept_queue->second->offer(add_connection(event.connection)); })) {
    worker_.abort(event.connection);
  }
}

Result<std::shared_ptr<AcceptQueue>> EngineThread::listen(const Address& address) {
  const Result<ListenerInfo> info = worker_.listen(address);
  if (!info) return info.error();
  try {
    return accept_queues_[info->id] =
               std::make_shared<AcceptQueue>(*info, context_.config().connections_max, timers_);
  } catch (const std::bad_alloc&) {
    worker_.stop_listening(info->id);
    throw;
  }
}

void EngineThread::stop_listening(AcceptQueue& accept_queue) {
  accept_queue.close();
  const std::uint64_t id = accept_queue.info().id;
  if (accept_queues_.erase(id) != 0) worker_.stop_listening(id);
}

void EngineThread::connect(std::span<const Address> addresses, Deadline deadline,
                           Callback<std::shared_ptr<PendingCalls>> done) {
  open(worker_.connect(addresses), deadline, std::move(done));
}

void EngineThread::adopt(int socket, Role role, Deadline deadline,
                         Callback<std::shared_ptr<PendingCalls>> done) {
  open(worker_.adopt(socket, role), deadline, std::move(done));
}

void EngineThread::linger(PendingCalls& calls, Callback<> done) {
  const Duration limit = context_.config().session_timeout;
  const Duration wait = std::min(kDestructorWaitMax, limit / 8);
  // Many destructors in a row must not add their waits up, nor add the first one's to the limit.
  const bool waits = Clock::now() >= slow_peer_until_;
  ++lingering_;
  calls.linger(waits ? limit : limit - wait, [this] {
    if (--lingering_ == 0) slow_peer_until_ = {};
  });
  if (!done) return;
  if (!waits) return done({});
  calls.mark_linger_awaited();
  calls.wait_until_ended(Deadline::in(wait),
                         [this, limit, done = std::move(done)](const Result<>& ended) {
                           if (ended.code() == Errc::kTimedOut)
                             slow_peer_until_ = Clock::now() + limit;
                           done({});
                         });
}

std::shared_ptr<PendingCalls> EngineThread::add_connection(ConnectionId id) {
  return connections_[id] = std::make_shared<PendingCalls>(worker_, id, timers_);
}

void EngineThread::open(const Result<ConnectionId>& id, Deadline deadline,
                        Callback<std::shared_ptr<PendingCalls>> done) {
  if (!id) return done(id.error());
  const auto on_connected = [this, id = *id](const Callback<std::shared_ptr<PendingCalls>>& then,
                                             const Result<>& connected) {
    const std::shared_ptr<PendingCalls>& calls = connections_.at(id);
    if (connected) return then(calls);
    try {
      calls->abort([then, connected](const Result<>&) { then(copy_error(connected.error())); });
    } catch (const std::bad_alloc&) {
      worker_.abort(id);
      then(copy_error(connected.error()));
    }
  };
  try {
    add_connection(*id)->wait_until_connected(deadline,
                                              std::bind_front(on_connected, std::move(done)));
  } catch (const std::bad_alloc&) {
    worker_.abort(*id);
    throw;
  }
}

}  // namespace dts::blocking
