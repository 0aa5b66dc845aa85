// The state behind a Batch.
#pragma once

#include <atomic>

#include "base/fd.h"
#include "frontends/blocking/batch_call.h"
#include "frontends/blocking/engine_state.h"

namespace dts::blocking {

// Tells whoever waits for a batch that it has finished. The Batch handle owns it, and keeps the
// engine alive. Its members need the engine's lock, unless they say otherwise.
class BatchState final : private Call::Observer {
 public:
  // These two need no lock. After a failure nothing has been posted.
  BatchState(EngineState& engine, std::shared_ptr<ConnectionCalls> connection,
             std::span<const Operation> operations)
      : engine_(engine), connection_(std::move(connection)), call_(*connection_, operations) {}
  Result<> start();

  bool finished() const { return finished_; }  // Needs no lock, and nor do the results after it.
  std::span<const Event> results() { return call_.results(); }

  // Whether a wait may begin.
  Result<> check_wait() const;
  // Null for none.
  void set_waiter(progress::Waiter* waiter) { waiter_ = waiter; }
  bool is_reported() const { return reported_; }
  Result<> report();

  Result<int> fd();
  // Returns once the batch has finished.
  void cancel(progress::Lock& lock);

 private:
  // A thread that is in cancel().
  struct Canceller : progress::ListHook<> {
    progress::Waiter waiter{progress::Waiter::Interrupts::kIgnore};
  };

  void on_finished() override;

  EngineState& engine_;
  std::shared_ptr<ConnectionCalls> connection_;
  BatchCall call_;
  std::atomic<bool> finished_ = false;
  bool reported_ = false;  // By wait().
  progress::Waiter* waiter_ = nullptr;
  progress::List<Canceller> cancellers_;
  Fd readable_;  // An eventfd.
};

}  // namespace dts::blocking
