#include "dts/callbacks.h"

#include "base/fd.h"
#include "dts/context/context_impl.h"
#include "dts/core/buffer_access.h"
#include "frontends/blocking/engine_thread.h"

namespace dts {
namespace {

using blocking::copy_error;
using blocking::Deadline;
using blocking::EngineThread;
using blocking::PendingCalls;
using blocking::Request;

template <typename Work>
void run(EngineThread& engine_thread, Work work) {
  struct Owned final : EngineThread::Task {
    explicit Owned(Work&& given) : job(std::move(given)) {}
    void run() override { std::unique_ptr<Owned>(this)->job(); }
    Work job;
  };
  engine_thread.run(*new Owned(std::move(work)));
}

// Runs `call` on the engine's thread. Its deadline never expires, unless the returned Cancel is
// called.
template <typename Done, typename Call>
Callbacks::Cancel start(EngineThread& engine_thread, Done done, Call call) {
  if (engine_thread.process.is_inherited()) {
    done(runtime::inherited_error());
    return [] {};
  }
  const Deadline deadline = Deadline::in(kForever);
  Callbacks::Cancel cancel = [&engine_thread, deadline] {
    if (engine_thread.process.is_inherited()) return;
    run(engine_thread, [&engine_thread, deadline] { engine_thread.give_up(deadline); });
  };
  run(engine_thread, [call = std::move(call), done = std::move(done), deadline] {
    if (!if_memory_allows([&] { call(deadline, done); })) done(out_of_memory());
  });
  return cancel;
}

}  // namespace

Engine Callbacks::engine(const Connection& connection) { return Engine(connection.engine_thread_); }

Engine Callbacks::engine(const Listener& listener) { return Engine(listener.engine_thread_); }

Callbacks::Done<std::shared_ptr<PendingCalls>> Callbacks::wrap(EngineThread& engine_thread,
                                                               Done<Connection> done) {
  return [&engine_thread, done = std::move(done)](Result<std::shared_ptr<PendingCalls>> calls) {
    if (!calls) return done(copy_error(calls.error()));
    done(Connection(engine_thread.shared_from_this(), std::move(*calls)));
  };
}

Callbacks::Cancel Callbacks::connect(const Engine& engine, std::vector<Address> addresses,
                                     Done<Connection> done) {
  EngineThread& engine_thread = *engine.engine_thread_;
  return start(engine_thread, wrap(engine_thread, std::move(done)),
               std::bind_front(&EngineThread::connect, &engine_thread, std::move(addresses)));
}

Callbacks::Cancel Callbacks::adopt(const Engine& engine, int socket, Role role,
                                   Done<Connection> done) {
  EngineThread& engine_thread = *engine.engine_thread_;
  Fd owned(socket);  // Each step on the way to the worker may run out of memory.
  return start(engine_thread, wrap(engine_thread, std::move(done)),
               [&engine_thread, role, owner = std::make_shared<Fd>(std::move(owned))](
                   Deadline deadline, auto then) {
                 engine_thread.adopt(owner->release(), role, deadline, std::move(then));
               });
}

Callbacks::Cancel Callbacks::accept(Listener& listener, Done<Connection> done) {
  EngineThread& engine_thread = *listener.engine_thread_;
  return start(engine_thread, wrap(engine_thread, std::move(done)),
               std::bind_front(&blocking::AcceptQueue::accept, listener.accept_queue_));
}

Callbacks::Cancel Callbacks::receive(Connection& connection, std::size_t bytes_max, bool skip_empty,
                                     Done<Message> done) {
  return start(*connection.engine_thread_, std::move(done),
               [calls = connection.calls_, bytes_max, skip_empty](Deadline deadline, auto then) {
                 calls->receives().receive({bytes_max, skip_empty}, deadline, std::move(then));
               });
}

Callbacks::Cancel Callbacks::submit(Connection& connection, const Operation& operation,
                                    Done<Outcome> done) {
  const bool in_region =
      operation.list.empty() && core::BufferAccess::memory_of(operation.buffer) != nullptr;
  Result<Request> request =
      in_region ? Request::in_place_of(operation) : Request::copy_of(operation);
  if (!request) {
    done(request.error());
    return [] {};
  }
  auto brought = operation.kind == Operation::Kind::kRead ? request->copy : nullptr;
  auto on_done = [done = std::move(done), brought](const Result<std::uint64_t>& value) {
    done(value ? Result(Outcome{*value, brought}) : copy_error(value.error()));
  };
  return start(*connection.engine_thread_, std::move(on_done),
               std::bind_front(&PendingCalls::submit, connection.calls_, std::move(*request)));
}

Callbacks::Cancel Callbacks::close(Connection& connection, Done<> done) {
  return start(*connection.engine_thread_, std::move(done),
               std::bind_front(&PendingCalls::close, connection.calls_));
}

Callbacks::Cancel Callbacks::abort(Connection& connection, Done<> done) {
  return start(*connection.engine_thread_, std::move(done),
               [calls = connection.calls_](Deadline, auto then) { calls->abort(std::move(then)); });
}

void Callbacks::release(Connection connection) {
  if (!connection.calls_ || connection.engine_thread_->process.is_inherited()) return;
  EngineThread& engine_thread = *connection.engine_thread_;
  // Without memory for this, the handle's own destructor does the job.
  if_memory_allows([&] {
    run(engine_thread,
        [&engine_thread, calls = connection.calls_] { engine_thread.linger(*calls, nullptr); });
    connection.calls_.reset();
  });
}

}  // namespace dts
