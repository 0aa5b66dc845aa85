#include "frontends/blocking/driver.h"

#include <pthread.h>

#include <algorithm>
#include <csignal>
#include <system_error>

#include "base/thread.h"
#include "dts/context/shared.h"

namespace dts::blocking {
namespace {

constexpr Duration kSleepMax = std::chrono::hours(1);
constexpr Duration kDestructorWaitMax = std::chrono::seconds(5);

}  // namespace

Result<std::shared_ptr<Driver>> Driver::start(const Context& context) try {
  Result<Worker> worker = Worker::create(context);
  if (!worker) return worker.error();
  const std::shared_ptr<Driver> driver(new Driver(context, std::move(*worker)),
                                       runtime::delete_unless_inherited<Driver>);
  driver->process.claim();
  auto thread = start_thread("dts-engine", [self = driver.get()] { self->loop(); });
  if (!thread) return thread.error();
  driver->thread_ = std::move(*thread);
  return driver;
} catch (const std::bad_alloc&) {
  return out_of_memory();
}

Driver::~Driver() {
  if (!thread_.joinable()) return;
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  worker_.wake();
  thread_.join();
}

void Driver::run(Task& task) {
  {
    const std::lock_guard lock(mutex_);
    *std::exchange(last_, &task.next) = &task;
  }
  worker_.wake();
}

void Driver::loop() {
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
      for (const auto& [id, channel] : channels_) channel->mark_linger_awaited();
    }
    poll(std::clamp(timers_.next() - Clock::now(), Duration::zero(), kSleepMax));
    if (const TimePoint now = Clock::now(); timers_.next() <= now) {
      // A receive that has just learned its message's size needs one more turn to take it.
      poll({});
      timers_.expire(now);
    }
  }
}

void Driver::poll(Duration timeout) {
  for (const Event& event : worker_.poll(timeout)) {
    const auto found = channels_.find(event.connection);
    if (found != channels_.end()) {
      found->second->on_event(event);
      if (event.kind == Event::Kind::kClosed) channels_.erase(found);
    } else if (event.kind == Event::Kind::kConnected) {
      on_accepted(event);
    } else if (event.kind == Event::Kind::kClosed && event.connection == ConnectionId{}) {
      // The process is exiting, and has ended every connection.
      for (const auto& [id, channel] : std::exchange(channels_, {})) channel->on_event(event);
    }
  }
}

void Driver::on_accepted(const Event& event) {
  const auto backlog = backlogs_.find(event.id);
  if (backlog == backlogs_.end() ||
      !if_memory_allows([&] { backlog->second->offer(add_channel(event.connection)); })) {
    worker_.abort(event.connection);
  }
}

Result<std::shared_ptr<Backlog>> Driver::listen(const Address& address) {
  const Result<ListenerInfo> info = worker_.listen(address);
  if (!info) return info.error();
  try {
    return backlogs_[info->id] =
               std::make_shared<Backlog>(*info, context_.config().connections_max, timers_);
  } catch (const std::bad_alloc&) {
    worker_.stop_listening(info->id);
    throw;
  }
}

void Driver::stop_listening(Backlog& backlog) {
  backlog.close();
  const std::uint64_t id = backlog.info().id;
  if (backlogs_.erase(id) != 0) worker_.stop_listening(id);
}

void Driver::connect(std::span<const Address> addresses, Deadline deadline,
                     Callback<std::shared_ptr<Channel>> done) {
  open(worker_.connect(addresses), deadline, std::move(done));
}

void Driver::adopt(int socket, Role role, Deadline deadline,
                   Callback<std::shared_ptr<Channel>> done) {
  open(worker_.adopt(socket, role), deadline, std::move(done));
}

void Driver::linger(Channel& channel, Callback<> done) {
  const Duration limit = context_.config().session_timeout;
  const Duration wait = std::min(kDestructorWaitMax, limit / 8);
  // Many destructors in a row must not add their waits up, nor add the first one's to the limit.
  const bool waits = Clock::now() >= slow_peer_until_;
  ++lingering_;
  channel.linger(waits ? limit : limit - wait, [this] {
    if (--lingering_ == 0) slow_peer_until_ = {};
  });
  if (!done) return;
  if (!waits) return done({});
  channel.mark_linger_awaited();
  channel.wait_until_ended(Deadline::in(wait),
                           [this, limit, done = std::move(done)](const Result<>& ended) {
                             if (ended.code() == Errc::kTimedOut)
                               slow_peer_until_ = Clock::now() + limit;
                             done({});
                           });
}

std::shared_ptr<Channel> Driver::add_channel(ConnectionId id) {
  return channels_[id] = std::make_shared<Channel>(worker_, id, timers_);
}

void Driver::open(const Result<ConnectionId>& id, Deadline deadline,
                  Callback<std::shared_ptr<Channel>> done) {
  if (!id) return done(id.error());
  const auto on_connected = [this, id = *id](const Callback<std::shared_ptr<Channel>>& then,
                                             const Result<>& connected) {
    const std::shared_ptr<Channel>& channel = channels_.at(id);
    if (connected) return then(channel);
    try {
      channel->abort([then, connected](const Result<>&) { then(copy_error(connected.error())); });
    } catch (const std::bad_alloc&) {
      worker_.abort(id);
      then(copy_error(connected.error()));
    }
  };
  try {
    add_channel(*id)->wait_until_connected(deadline,
                                           std::bind_front(on_connected, std::move(done)));
  } catch (const std::bad_alloc&) {
    worker_.abort(*id);
    throw;
  }
}

}  // namespace dts::blocking
