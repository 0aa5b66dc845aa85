#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "base/fd.h"
#include "frontends/blocking/driver.h"
#include "frontends/blocking/resolver.h"
#include "dts/engine.h"
#include "dts/context/shared.h"

namespace dts {
namespace {

using blocking::Channel;
using blocking::copy_error;
using blocking::Deadline;
using blocking::Driver;
using blocking::Request;

Deadline deadline_of(Timeout timeout) { return timeout ? Deadline::in(*timeout) : Deadline(); }

// A call that lives on its caller's stack.
template <typename T, typename Start>
class Awaited final : public Driver::Task {
 public:
  explicit Awaited(const Start& start) : start_(start) {}

  Result<T> wait() {
    std::unique_lock lock(mutex_);
    finished_.wait(lock, [this] { return result_.has_value(); });
    return std::move(*result_);
  }

 private:
  void run() override {
    const auto done = [this](Result<T> result) {
      const std::lock_guard lock(mutex_);
      result_.emplace(std::move(result));
      finished_.notify_one();
    };
    if (!if_memory_allows([&] { start_(done); })) done(out_of_memory());
  }

  const Start& start_;
  std::mutex mutex_;
  std::condition_variable finished_;
  std::optional<Result<T>> result_;
};

// Runs `start` on the engine's thread, and waits for the callback that it is given. Deadlines are
// kept on that thread, so a result and a timeout cannot cross.
template <typename T, typename Start>
Result<T> await(Driver& driver, std::string_view what, const Start& start) {
  if (driver.process.is_inherited()) return runtime::inherited_error();
  Awaited<T, Start> call(start);
  driver.run(call);
  Result<T> result = call.wait();
  if (result || what.empty()) return result;
  return blocking::make_error(result.code(), what, ": ", result.error().message);
}

Result<std::uint64_t> perform(Driver& driver, Channel& channel, std::string_view what,
                              const Operation& operation, Timeout timeout, Buffer copy_out = {}) {
  const Deadline deadline = deadline_of(timeout);
  const Result<Request> request =
      timeout ? Request::copy_of(operation) : Request::in_place_of(operation);
  if (!request) return copy_error(request.error());
  Result<std::uint64_t> value = await<std::uint64_t>(
      driver, what, [&](auto done) { channel.submit(*request, deadline, std::move(done)); });
  if (value && request->copy) std::copy_n(request->copy.get(), copy_out.size(), copy_out.data());
  return value;
}

Result<> without_value(const Result<std::uint64_t>& result) {
  return result ? Result<>() : copy_error(result.error());
}

}  // namespace

Connection& Connection::operator=(Connection&& other) noexcept {
  Connection replaced(std::move(other));
  driver_.swap(replaced.driver_);
  channel_.swap(replaced.channel_);
  return *this;
}

Connection::~Connection() {
  if (!channel_) return;
  (void)await<void>(*driver_, "",
                    [this](auto done) { driver_->linger(*channel_, std::move(done)); });
}

Result<> Connection::send(ConstBuffer from, Timeout timeout) {
  return without_value(perform(*driver_, *channel_, "send", Operation::send(from), timeout));
}

Result<Message> Connection::receive(Timeout timeout, std::size_t bytes_max) {
  return await<Message>(*driver_, "receive", [&, deadline = deadline_of(timeout)](auto done) {
    channel_->mailbox().receive({bytes_max}, deadline, std::move(done));
  });
}

Result<> Connection::write(ConstBuffer from, const RemoteSlice& to,
                           std::optional<std::uint32_t> notice, Timeout timeout) {
  Operation operation = Operation::write(from, to);
  if (notice) operation.with_notice(*notice);
  return without_value(perform(*driver_, *channel_, "write", operation, timeout));
}

Result<> Connection::read(Buffer into, const RemoteSlice& from, Timeout timeout) {
  return without_value(
      perform(*driver_, *channel_, "read", Operation::read(into, from), timeout, into));
}

Result<std::uint64_t> Connection::fetch_add(const RemoteSlice& word, std::uint64_t addend,
                                            Timeout timeout) {
  return perform(*driver_, *channel_, "fetch_add", Operation::fetch_add(word, addend), timeout);
}

Result<std::uint64_t> Connection::compare_swap(const RemoteSlice& word, std::uint64_t expected,
                                               std::uint64_t desired, Timeout timeout) {
  return perform(*driver_, *channel_, "compare_swap",
                 Operation::compare_swap(word, expected, desired), timeout);
}

Result<> Connection::flush(Timeout timeout) {
  return without_value(perform(*driver_, *channel_, "flush", Operation::flush(), timeout));
}

Result<> Connection::close(Timeout timeout) {
  return await<void>(*driver_, "close", [this, deadline = deadline_of(timeout)](auto done) {
    channel_->close(deadline, std::move(done));
  });
}

void Connection::abort() {
  const auto start = [this](auto done) { channel_->abort(std::move(done)); };
  // The abort needs no memory, but waiting for its end does.
  while (await<void>(*driver_, "", start).code() == Errc::kExhausted) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

Result<ConnectionInfo> Connection::info() const {
  return await<ConnectionInfo>(*driver_, "info", [this](auto done) { done(channel_->info()); });
}

Result<> Connection::pin(std::string_view path) {
  return await<void>(*driver_, "pin", [this, path](auto done) { done(channel_->pin(path)); });
}

Result<> Connection::set_policy(PathPolicy policy) {
  return await<void>(*driver_, "set_policy",
                     [&](auto done) { done(channel_->set_policy(std::move(policy))); });
}

void Connection::on_path_change(std::function<void(const ConnectionInfo&)> listener) {
  (void)await<void>(*driver_, "", [&](auto done) {
    channel_->on_path_change = std::move(listener);
    done({});
  });
}

Listener& Listener::operator=(Listener&& other) noexcept {
  Listener replaced(std::move(other));
  driver_.swap(replaced.driver_);
  backlog_.swap(replaced.backlog_);
  address_ = replaced.address_;
  return *this;
}

Listener::~Listener() {
  if (backlog_) close();
}

Result<Connection> Listener::accept(Timeout timeout) {
  auto channel = await<std::shared_ptr<Channel>>(
      *driver_, "accept", [this, deadline = deadline_of(timeout)](auto done) {
        backlog_->accept(deadline, std::move(done));
      });
  if (!channel) return copy_error(channel.error());
  return Connection(driver_, std::move(*channel));
}

void Listener::close() {
  (void)await<void>(*driver_, "", [this](auto done) {
    driver_->stop_listening(*backlog_);
    done({});
  });
}

Result<Engine> Engine::create() {
  const Result<Context> context = Context::create();
  if (!context) return copy_error(context.error());
  return create(*context);
}

Result<Engine> Engine::create(const Context& context) {
  auto driver = Driver::start(context);
  if (!driver) return copy_error(driver.error());
  return Engine(std::move(*driver));
}

const Context& Engine::context() const { return driver_->context(); }

Result<Listener> Engine::listen(std::string_view address) const {
  const Result<Address> resolved = Address::resolve(address);
  if (!resolved) return copy_error(resolved.error());
  return listen(*resolved);
}

Result<Listener> Engine::listen(const Address& address) const {
  const auto backlog = await<std::shared_ptr<blocking::Backlog>>(
      *driver_, "", [&](auto done) { done(driver_->listen(address)); });
  if (!backlog) return copy_error(backlog.error());
  return Listener(driver_, *backlog, (*backlog)->info().address);
}

Result<Connection> Engine::connect(std::string_view address, Timeout timeout) const {
  const TimePoint deadline = deadline_of(timeout).at;
  const auto resolved = blocking::resolve_by(address, deadline);
  if (!resolved) return copy_error(resolved.error());
  return connect(*resolved, timeout ? Timeout(deadline - Clock::now()) : timeout);
}

Result<Connection> Engine::connect(const Address& address, Timeout timeout) const {
  return connect({&address, 1}, timeout);
}

Result<Connection> Engine::connect(std::span<const Address> addresses, Timeout timeout) const {
  auto channel = await<std::shared_ptr<Channel>>(
      *driver_, "connect", [&, deadline = deadline_of(timeout)](auto done) {
        driver_->connect(addresses, deadline, std::move(done));
      });
  if (!channel) return copy_error(channel.error());
  return Connection(driver_, std::move(*channel));
}

Result<Connection> Engine::adopt(int socket, Role role, Timeout timeout) const {
  Fd owned(socket);
  auto channel = await<std::shared_ptr<Channel>>(
      *driver_, "adopt", [&, deadline = deadline_of(timeout)](auto done) {
        driver_->adopt(owned.release(), role, deadline, std::move(done));
      });
  if (!channel) return copy_error(channel.error());
  return Connection(driver_, std::move(*channel));
}

}  // namespace dts
