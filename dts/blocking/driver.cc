#include "dts/blocking/driver.h"

#include <pthread.h>

#include <algorithm>
#include <csignal>
#include <system_error>

namespace dts::blocking {
namespace {

constexpr Duration kSleepMax = std::chrono::hours(1);
constexpr Duration kLingerAtExit = std::chrono::seconds(1);

// A thread inherits its mask, so one started in this scope never takes the application's signals.
class SignalsBlocked {
 public:
  SignalsBlocked() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before_);
  }
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_;
};

}  // namespace

Result<std::shared_ptr<Driver>> Driver::start(const Context& context) try {
  Result<Worker> worker = Worker::create(context);
  if (!worker) return worker.error();
  auto driver = std::make_shared<Driver>(context, std::move(*worker));
  try {
    const SignalsBlocked blocked;
    driver->thread_ = std::thread(&Driver::loop, driver.get());
  } catch (const std::system_error& failure) {
    return error_from_errno("starting the engine's thread", failure.code().value());
  }
  pthread_setname_np(driver->thread_.native_handle(), "dts-engine");
  return driver;
} catch (const std::bad_alloc&) {
  return out_of_memory();
}

Driver::~Driver() {
  if (!thread_.joinable()) return;
  {
    const std::lock_guard lock(mutex_);
    stop_by_ = Clock::now() + kLingerAtExit;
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
  while (true) {
    std::unique_lock lock(mutex_);
    Task* task = std::exchange(first_, nullptr);
    last_ = &first_;
    const TimePoint stop_by = stop_by_;
    lock.unlock();
    while (task != nullptr) std::exchange(task, task->next)->run();
    if (stop_by != kNever && (lingering_ == 0 || stop_by <= Clock::now())) return;
    poll(std::clamp(std::min(timers_.next(), stop_by) - Clock::now(), Duration::zero(), kSleepMax));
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
    return backlogs_[info->id] = std::make_shared<Backlog>(*info, timers_);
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

void Driver::connect(const Address& address, Deadline deadline,
                     Callback<std::shared_ptr<Channel>> done) {
  open(worker_.connect(address), deadline, std::move(done));
}

void Driver::adopt(int socket, Role role, Deadline deadline,
                   Callback<std::shared_ptr<Channel>> done) {
  open(worker_.adopt(socket, role), deadline, std::move(done));
}

void Driver::linger(Channel& channel) {
  ++lingering_;
  channel.on_path_change = nullptr;
  const auto end = [this, &channel](const Result<>&) {
    channel.abort([this](const Result<>&) { --lingering_; });
  };
  if (!if_memory_allows([&] { channel.close(Deadline::in(Connection::kLinger), end); })) end({});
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
