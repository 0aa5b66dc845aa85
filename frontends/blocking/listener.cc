#include "dts/engine.h"
#include "frontends/blocking/await.h"

namespace dts {

Listener& Listener::operator=(Listener&& other) noexcept {
  Listener replaced(std::move(other));
  engine_.swap(replaced.engine_);
  calls_.swap(replaced.calls_);
  address_ = replaced.address_;
  return *this;
}

Listener::~Listener() {
  if (calls_) close();
}

Result<Connection> Listener::accept(Timeout timeout) {
  blocking::AcceptCall call(*calls_);
  const Result<> done = blocking::await(*engine_, "accept", call, timeout);
  if (!done) return blocking::copy_error(done.error());
  return Connection(engine_, std::move(call.connection));
}

Result<Incoming> Listener::receive(Timeout timeout, std::size_t bytes_max) {
  blocking::ReceiveAnyCall call(*calls_, bytes_max);
  const Result<> done = blocking::await(*engine_, "receive", call, timeout);
  if (!done) return blocking::copy_error(done.error());
  return Incoming{Connection(engine_, std::move(call.connection)), std::move(call.message)};
}

void Listener::close() {
  (void)blocking::locked(*engine_, [this] {
    engine_->stop_listening(*calls_);
    return Result<>();
  });
}

}  // namespace dts
