#include "dts/engine.h"

#include "frontends/blocking/await.h"
#include "frontends/blocking/resolver.h"

namespace dts {

using blocking::copy_error;

Result<Engine> Engine::create() {
  const Result<Context> context = Context::create();
  if (!context) return copy_error(context.error());
  return create(*context);
}

Result<Engine> Engine::create(const Context& context) {
  auto state = blocking::EngineState::start(context);
  if (!state) return copy_error(state.error());
  return Engine(std::move(*state));
}

const Context& Engine::context() const { return state_->context(); }

Result<Listener> Engine::listen(std::string_view address, const ListenOptions& options) const {
  const Result<Address> resolved = Address::resolve(address);
  if (!resolved) return copy_error(resolved.error());
  return listen(*resolved, options);
}

Result<Listener> Engine::listen(const Address& address, const ListenOptions& options) const {
  const auto calls = blocking::locked(*state_, [&] { return state_->listen(address, options); });
  if (!calls) return copy_error(calls.error());
  return Listener(state_, *calls, (*calls)->info().address);
}

Result<Connection> Engine::connect(std::string_view address, Timeout timeout) const {
  const TimePoint deadline = blocking::deadline_of(timeout);
  const auto resolved = blocking::resolve_by(*state_, address, deadline);
  if (!resolved) return copy_error(resolved.error());
  return connect(*resolved, timeout ? Timeout(deadline - Clock::now()) : timeout);
}

Result<Connection> Engine::connect(const Address& address, Timeout timeout) const {
  return connect({&address, 1}, timeout);
}

Result<Connection> Engine::connect(std::span<const Address> addresses, Timeout timeout) const {
  blocking::ConnectCall call(*state_, addresses);
  const Result<> done = blocking::await(*state_, "connect", call, timeout);
  if (!done) return copy_error(done.error());
  return Connection(state_, std::move(call.connection));
}

Result<Connection> Engine::adopt(int socket, Role role, Timeout timeout) const {
  blocking::ConnectCall call(*state_, Fd(socket), role);
  const Result<> done = blocking::await(*state_, "adopt", call, timeout);
  if (!done) return copy_error(done.error());
  return Connection(state_, std::move(call.connection));
}

}  // namespace dts
