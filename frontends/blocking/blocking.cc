#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "base/fd.h"
#include "dts/context/context_impl.h"
#include "dts/engine.h"
#include "frontends/blocking/engine_thread.h"
#include "frontends/blocking/resolver.h"

namespace dts {
namespace {

using blocking::copy_error;
using blocking::Deadline;
using blocking::EngineThread;
using blocking::PendingCalls;
using blocking::Request;

Deadline deadline_of(Timeout timeout) { return timeout ? Deadline::in(*timeout) : Deadline(); }

// A call that lives on its caller's stack.
template <typename T, typename Start>
class Awaited final : public EngineThread::Task {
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
Result<T> await(EngineThread& engine_thread, std::string_view what, const Start& start) {
  if (engine_thread.process.is_inherited()) return runtime::inherited_error();
  Awaited<T, Start> call(start);
  engine_thread.run(call);
  Result<T> result = call.wait();
  if (result || what.empty()) return result;
  return blocking::make_error(result.code(), what, ": ", result.error().message);
}

Result<std::uint64_t> perform(EngineThread& engine_thread, PendingCalls& calls,
                              std::string_view what, const Operation& operation, Timeout timeout,
                              Buffer copy_out = {}) {
  const Deadline deadline = deadline_of(timeout);
  const Result<Request> request =
      timeout ? Request::copy_of(operation) : Request::in_place_of(operation);
  if (!request) return copy_error(request.error());
  Result<std::uint64_t> value = await<std::uint64_t>(
      engine_thread, what, [&](auto done) { calls.submit(*request, deadline, std::move(done)); });
  if (value && request->copy) std::copy_n(request->copy.get(), copy_out.size(), copy_out.data());
  return value;
}

Result<> without_value(const Result<std::uint64_t>& result) {
  return result ? Result<>() : copy_error(result.error());
}

}  // namespace

Connection& Connection::operator=(Connection&& other) noexcept {
  Connection replaced(std::move(other));
  engine_thread_.swap(replaced.engine_thread_);
  calls_.swap(replaced.calls_);
  return *this;
}

Connection::~Connection() {
  if (!calls_) return;
  (void)await<void>(*engine_thread_, "",
                    [this](auto done) { engine_thread_->linger(*calls_, std::move(done)); });
}

Result<> Connection::send(ConstBuffer from, Timeout timeout) {
  return without_value(perform(*engine_thread_, *calls_, "send", Operation::send(from), timeout));
}

Result<Message> Connection::receive(Timeout timeout, std::size_t bytes_max) {
  return await<Message>(*engine_thread_, "receive",
                        [&, deadline = deadline_of(timeout)](auto done) {
                          calls_->receives().receive({bytes_max}, deadline, std::move(done));
                        });
}

Result<> Connection::write(ConstBuffer from, const RemoteSlice& to,
                           std::optional<std::uint32_t> notice, Timeout timeout) {
  Operation operation = Operation::write(from, to);
  if (notice) operation.with_notice(*notice);
  return without_value(perform(*engine_thread_, *calls_, "write", operation, timeout));
}

Result<> Connection::read(Buffer into, const RemoteSlice& from, Timeout timeout) {
  return without_value(
      perform(*engine_thread_, *calls_, "read", Operation::read(into, from), timeout, into));
}

Result<std::uint64_t> Connection::fetch_add(const RemoteSlice& word, std::uint64_t addend,
                                            Timeout timeout) {
  return perform(*engine_thread_, *calls_, "fetch_add", Operation::fetch_add(word, addend),
                 timeout);
}

Result<std::uint64_t> Connection::compare_swap(const RemoteSlice& word, std::uint64_t expected,
                                               std::uint64_t desired, Timeout timeout) {
  return perform(*engine_thread_, *calls_, "compare_swap",
                 Operation::compare_swap(word, expected, desired), timeout);
}

Result<> Connection::flush(Timeout timeout) {
  return without_value(perform(*engine_thread_, *calls_, "flush", Operation::flush(), timeout));
}

Result<> Connection::close(Timeout timeout) {
  return await<void>(*engine_thread_, "close", [this, deadline = deadline_of(timeout)](auto done) {
    calls_->close(deadline, std::move(done));
  });
}

void Connection::abort() {
  const auto start = [this](auto done) { calls_->abort(std::move(done)); };
  // The abort needs no memory, but waiting for its end does.
  while (await<void>(*engine_thread_, "", start).code() == Errc::kExhausted) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

Result<ConnectionInfo> Connection::info() const {
  return await<ConnectionInfo>(*engine_thread_, "info",
                               [this](auto done) { done(calls_->info()); });
}

Result<> Connection::pin(std::string_view path) {
  return await<void>(*engine_thread_, "pin", [this, path](auto done) { done(calls_->pin(path)); });
}

Result<> Connection::set_policy(PathPolicy policy) {
  return await<void>(*engine_thread_, "set_policy",
                     [&](auto done) { done(calls_->set_policy(std::move(policy))); });
}

void Connection::on_path_change(std::function<void(const ConnectionInfo&)> listener) {
  (void)await<void>(*engine_thread_, "", [&](auto done) {
    calls_->on_path_change = std::move(listener);
    done({});
  });
}

Listener& Listener::operator=(Listener&& other) noexcept {
  Listener replaced(std::move(other));
  engine_thread_.swap(replaced.engine_thread_);
  accept_queue_.swap(replaced.accept_queue_);
  address_ = replaced.address_;
  return *this;
}

Listener::~Listener() {
  if (accept_queue_) close();
}

Result<Connection> Listener::accept(Timeout timeout) {
  auto calls = await<std::shared_ptr<PendingCalls>>(
      *engine_thread_, "accept", [this, deadline = deadline_of(timeout)](auto done) {
        accept_queue_->accept(deadline, std::move(done));
      });
  if (!calls) return copy_error(calls.error());
  return Connection(engine_thread_, std::move(*calls));
}

void Listener::close() {
  (void)await<void>(*engine_thread_, "", [this](auto done) {
    engine_thread_->stop_listening(*accept_queue_);
    done({});
  });
}

Result<Engine> Engine::create() {
  const Result<Context> context = Context::create();
  if (!context) return copy_error(context.error());
  return create(*context);
}

Result<Engine> Engine::create(const Context& context) {
  auto engine_thread = EngineThread::start(context);
  if (!engine_thread) return copy_error(engine_thread.error());
  return Engine(std::move(*engine_thread));
}

const Context& Engine::context() const { return engine_thread_->context(); }

Result<Listener> Engine::listen(std::string_view address) const {
  const Result<Address> resolved = Address::resolve(address);
  if (!resolved) return copy_error(resolved.error());
  return listen(*resolved);
}

Result<Listener> Engine::listen(const Address& address) const {
  const auto accept_queue = await<std::shared_ptr<blocking::AcceptQueue>>(
      *engine_thread_, "", [&](auto done) { done(engine_thread_->listen(address)); });
  if (!accept_queue) return copy_error(accept_queue.error());
  return Listener(engine_thread_, *accept_queue, (*accept_queue)->info().address);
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
  auto calls = await<std::shared_ptr<PendingCalls>>(
      *engine_thread_, "connect", [&, deadline = deadline_of(timeout)](auto done) {
        engine_thread_->connect(addresses, deadline, std::move(done));
      });
  if (!calls) return copy_error(calls.error());
  return Connection(engine_thread_, std::move(*calls));
}

Result<Connection> Engine::adopt(int socket, Role role, Timeout timeout) const {
  Fd owned(socket);
  auto calls = await<std::shared_ptr<PendingCalls>>(
      *engine_thread_, "adopt", [&, deadline = deadline_of(timeout)](auto done) {
        engine_thread_->adopt(owned.release(), role, deadline, std::move(done));
      });
  if (!calls) return copy_error(calls.error());
  return Connection(engine_thread_, std::move(*calls));
}

}  // namespace dts
