// How a call with a callback waits.
#pragma once

#include <functional>
#include <memory>

#include "frontends/blocking/engine_state.h"

namespace dts::blocking {

// Keeps itself alive from start() until its callback has run. A subclass holds the Call, and
// whatever that uses.
class AsyncCall : public progress::Callback,
                  public std::enable_shared_from_this<AsyncCall>,
                  private Call::Observer {
 public:
  explicit AsyncCall(EngineState& engine) : engine_(engine) {}

  virtual Call& call() = 0;
  // Runs `done` once with the call's error, outside the lock. Returns what cancels the call. It may
  // throw std::bad_alloc only before it has had any effect.
  std::function<void()> start(std::function<void(const Error&)> done);

 private:
  void cancel();
  void on_finished() override;
  void run() noexcept override { done_(call().error()); }

  EngineState& engine_;
  std::function<void(const Error&)> done_;
  std::shared_ptr<AsyncCall> pending_;  // Itself, unless start() is still running.
};

}  // namespace dts::blocking
