#include "dts/engine.h"
#include "frontends/blocking/await.h"
#include "frontends/blocking/batch_state.h"

namespace dts {
namespace {

using blocking::ConnectionCalls;
using blocking::copy_error;
using blocking::EngineState;

Result<> perform(EngineState& engine, ConnectionCalls& calls, std::string_view what,
                 const Operation& operation, Timeout timeout, std::uint64_t* value = nullptr) {
  Event result;
  blocking::OperationCall call(calls.operations(), {&operation, 1}, {&result, 1});
  Result<> done = blocking::await(engine, what, call, timeout);
  if (value != nullptr) *value = result.value;
  return done;
}

Result<std::uint64_t> perform_atomic(EngineState& engine, ConnectionCalls& calls,
                                     std::string_view what, const Operation& operation,
                                     Timeout timeout) {
  std::uint64_t value = 0;
  const Result<> done = perform(engine, calls, what, operation, timeout, &value);
  if (!done) return copy_error(done.error());
  return value;
}

// `change` runs outside the engine's lock, because it waits for a callback that is running.
template <typename Change>
Result<> change_callbacks(EngineState& engine, ConnectionCalls& calls, Change change) {
  const auto callbacks = blocking::locked(engine, [&] { return Result(calls.path_callbacks()); });
  if (!callbacks) return copy_error(callbacks.error());
  return catch_out_of_memory([&] { return change(**callbacks); });
}

}  // namespace

Connection& Connection::operator=(Connection&& other) noexcept {
  Connection replaced(std::move(other));
  engine_.swap(replaced.engine_);
  calls_.swap(replaced.calls_);
  return *this;
}

Connection::~Connection() {
  if (!calls_) return;
  std::shared_ptr<progress::PathCallbacks> callbacks;
  if (progress::Lock lock(engine_->progress()); lock && calls_->drop_handle()) {
    callbacks = engine_->linger(*calls_);
    engine_->await_linger(lock, *calls_);
    engine_->dispatch();
  }
  if (callbacks) callbacks->clear();
}

ConnectionId Connection::id() const { return calls_->endpoint().id(); }

Result<> Connection::send(ConstBuffer from, Timeout timeout) {
  return perform(*engine_, *calls_, "send", Operation::send(from), timeout);
}

Result<Message> Connection::receive(Timeout timeout, std::size_t bytes_max) {
  blocking::MessageCall call(calls_->receives(), bytes_max);
  const Result<> done = blocking::await(*engine_, "receive", call, timeout);
  if (!done) return copy_error(done.error());
  return std::move(call.message);
}

Result<Received> Connection::receive_into(Buffer into, Timeout timeout) {
  if (into.data() == nullptr && into.size() != 0) {
    return blocking::make_error(Errc::kInvalidArgument, "receive: the buffer is null");
  }
  // No message is longer, so the rest of a larger buffer is not needed.
  const Operation receive = Operation::receive(core::BufferAccess::make(
      into.data(), std::min(into.size(), kOperationBytesMax), core::BufferAccess::memory_of(into)));
  Event result;
  blocking::ReceiveCall call(calls_->receives(), {&receive, 1}, {&result, 1});
  const Result<> done = blocking::await(*engine_, "receive", call, timeout);
  if (!done) return copy_error(done.error());
  if (result.kind != Event::Kind::kNotice) return Received{result.size};
  return Received{.notice = static_cast<std::uint32_t>(result.value)};
}

Result<> Connection::write(ConstBuffer from, const RemoteSlice& to,
                           std::optional<std::uint32_t> notice, Timeout timeout) {
  Operation operation = Operation::write(from, to);
  if (notice) operation.with_notice(*notice);
  return perform(*engine_, *calls_, "write", operation, timeout);
}

Result<> Connection::read(Buffer into, const RemoteSlice& from, Timeout timeout) {
  return perform(*engine_, *calls_, "read", Operation::read(into, from), timeout);
}

Result<std::uint64_t> Connection::fetch_add(const RemoteSlice& word, std::uint64_t addend,
                                            Timeout timeout) {
  return perform_atomic(*engine_, *calls_, "fetch_add", Operation::fetch_add(word, addend),
                        timeout);
}

Result<std::uint64_t> Connection::compare_swap(const RemoteSlice& word, std::uint64_t expected,
                                               std::uint64_t desired, Timeout timeout) {
  return perform_atomic(*engine_, *calls_, "compare_swap",
                        Operation::compare_swap(word, expected, desired), timeout);
}

Result<Batch> Connection::submit(std::span<const Operation> operations) {
  return catch_out_of_memory([&]() -> Result<Batch> {
    if (const Result<> valid = blocking::BatchCall::check(operations); !valid) return valid.error();
    auto state = std::make_unique<blocking::BatchState>(*engine_, calls_, operations);
    if (const Result<> started = state->start(); !started) return started.error();
    Batch batch;
    batch.engine_ = engine_;
    batch.state_ = std::move(state);
    return batch;
  });
}

Result<> Connection::flush(Timeout timeout) {
  return perform(*engine_, *calls_, "flush", Operation::flush(), timeout);
}

Result<> Connection::close(Timeout timeout) {
  blocking::CloseCall call(*calls_);
  return blocking::await(*engine_, "close", call, timeout);
}

void Connection::abort() {
  blocking::EndCall call(*calls_, blocking::EndCall::How::kAbort);
  if (progress::Lock lock(engine_->progress()); lock) {
    blocking::run(*engine_, lock, call, kNever, progress::Waiter::Interrupts::kIgnore);
  }
}

Result<ConnectionInfo> Connection::info() const {
  return blocking::locked(*engine_, [this] { return calls_->endpoint().info(); });
}

Result<> Connection::pin(std::string_view path) {
  return change_callbacks(*engine_, *calls_, [&](auto& callbacks) { return callbacks.pin(path); });
}

Result<> Connection::set_policy(PathPolicy policy) {
  return change_callbacks(*engine_, *calls_,
                          [&](auto& callbacks) { return callbacks.set_policy(std::move(policy)); });
}

void Connection::on_path_change(std::function<void(const ConnectionInfo&)> listener) {
  (void)change_callbacks(*engine_, *calls_, [&](auto& callbacks) {
    callbacks.set_listener(std::move(listener));
    return Result<>();
  });
}

}  // namespace dts
