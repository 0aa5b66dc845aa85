#include "dts/callbacks.h"

#include "base/fd.h"
#include "frontends/blocking/driver.h"
#include "dts/core/buffer_access.h"
#include "dts/context/shared.h"

namespace dts {
namespace {

using blocking::Channel;
using blocking::copy_error;
using blocking::Deadline;
using blocking::Driver;
using blocking::Request;

template <typename Work>
void run(Driver& driver, Work work) {
  struct Owned final : Driver::Task {
    explicit Owned(Work&& given) : job(std::move(given)) {}
    void run() override { std::unique_ptr<Owned>(this)->job(); }
    Work job;
  };
  driver.run(*new Owned(std::move(work)));
}

// Runs `call` on the engine's thread, with a deadline that only the result can bring about.
template <typename Done, typename Call>
Callbacks::Cancel start(Driver& driver, Done done, Call call) {
  if (driver.process.is_inherited()) {
    done(runtime::inherited_error());
    return [] {};
  }
  const Deadline deadline = Deadline::in(kForever);
  Callbacks::Cancel cancel = [&driver, deadline] {
    if (driver.process.is_inherited()) return;
    run(driver, [&driver, deadline] { driver.give_up(deadline); });
  };
  run(driver, [call = std::move(call), done = std::move(done), deadline] {
    if (!if_memory_allows([&] { call(deadline, done); })) done(out_of_memory());
  });
  return cancel;
}

}  // namespace

Engine Callbacks::engine(const Connection& connection) { return Engine(connection.driver_); }

Engine Callbacks::engine(const Listener& listener) { return Engine(listener.driver_); }

Callbacks::Done<std::shared_ptr<Channel>> Callbacks::wrap(Driver& driver, Done<Connection> done) {
  return [&driver, done = std::move(done)](Result<std::shared_ptr<Channel>> channel) {
    if (!channel) return done(copy_error(channel.error()));
    done(Connection(driver.shared_from_this(), std::move(*channel)));
  };
}

Callbacks::Cancel Callbacks::connect(const Engine& engine, std::vector<Address> addresses,
                                     Done<Connection> done) {
  Driver& driver = *engine.driver_;
  return start(driver, wrap(driver, std::move(done)),
               std::bind_front(&Driver::connect, &driver, std::move(addresses)));
}

Callbacks::Cancel Callbacks::adopt(const Engine& engine, int socket, Role role,
                                   Done<Connection> done) {
  Driver& driver = *engine.driver_;
  Fd owned(socket);  // Each step on the way to the worker may run out of memory.
  return start(driver, wrap(driver, std::move(done)),
               [&driver, role, owner = std::make_shared<Fd>(std::move(owned))](Deadline deadline,
                                                                               auto then) {
                 driver.adopt(owner->release(), role, deadline, std::move(then));
               });
}

Callbacks::Cancel Callbacks::accept(Listener& listener, Done<Connection> done) {
  Driver& driver = *listener.driver_;
  return start(driver, wrap(driver, std::move(done)),
               std::bind_front(&blocking::Backlog::accept, listener.backlog_));
}

Callbacks::Cancel Callbacks::receive(Connection& connection, std::size_t bytes_max, bool skip_empty,
                                     Done<Message> done) {
  return start(
      *connection.driver_, std::move(done),
      [channel = connection.channel_, bytes_max, skip_empty](Deadline deadline, auto then) {
        channel->mailbox().receive({bytes_max, skip_empty}, deadline, std::move(then));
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
  return start(*connection.driver_, std::move(on_done),
               std::bind_front(&Channel::submit, connection.channel_, std::move(*request)));
}

Callbacks::Cancel Callbacks::close(Connection& connection, Done<> done) {
  return start(*connection.driver_, std::move(done),
               std::bind_front(&Channel::close, connection.channel_));
}

Callbacks::Cancel Callbacks::abort(Connection& connection, Done<> done) {
  return start(
      *connection.driver_, std::move(done),
      [channel = connection.channel_](Deadline, auto then) { channel->abort(std::move(then)); });
}

void Callbacks::release(Connection connection) {
  if (!connection.channel_ || connection.driver_->process.is_inherited()) return;
  Driver& driver = *connection.driver_;
  // Without memory for this, the handle's own destructor does the job.
  if_memory_allows([&] {
    run(driver, [&driver, channel = connection.channel_] { driver.linger(*channel, nullptr); });
    connection.channel_.reset();
  });
}

}  // namespace dts
