#include "frontends/asio/async_call.h"

namespace dts::blocking {

std::function<void()> AsyncCall::start(std::function<void(const Error&)> done) {
  done_ = std::move(done);
  std::function<void()> canceller = [weak = weak_from_this()] {
    if (const auto self = weak.lock()) self->cancel();
  };
  progress::ProgressEngine& progress = engine_.progress();
  if (const progress::Lock lock(progress); !lock) {
    call().set_error(lock.refusal());
  } else {
    engine_.start_call(call(), *this);
    // A call that is done already saves the hop to the engine's thread, unless its callback would
    // overtake earlier ones.
    if (!call().finished() || progress.has_callbacks()) {
      pending_ = shared_from_this();
      progress.begin_async();
      if (call().finished()) on_finished();
      return canceller;
    }
  }
  run();
  return canceller;
}

void AsyncCall::cancel() {
  progress::Lock lock(engine_.progress());
  if (lock) engine_.give_up_call(lock, call(), Errc::kTimedOut);
}

void AsyncCall::on_finished() {
  if (!pending_) return;
  engine_.progress().end_async();
  engine_.progress().queue(std::move(pending_));
}

}  // namespace dts::blocking
