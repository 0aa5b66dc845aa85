// The state behind a Worker that has background progress.
#pragma once

#include <atomic>
#include <unordered_map>

#include "base/fd.h"
#include "dts/progress/path_callbacks.h"
#include "dts/progress/progress_engine.h"

namespace dts::runtime {

// A ProgressEngine whose events stay in the worker until the application polls. Policies also wait
// for that, so the application's code runs only on its own thread. The Worker handle owns it, and
// its members are as in Worker.
class BackgroundWorker final : private progress::ProgressEngine::Client {
 public:
  static Result<std::unique_ptr<BackgroundWorker>> start(OwnedWorker worker);
  explicit BackgroundWorker(OwnedWorker worker);
  ~BackgroundWorker() { engine_.stop(); }

  WorkerImpl& worker() const { return engine_.worker(); }
  bool can_lock() const { return engine_.can_lock(); }

  // Runs `body` under the lock, and returns its Result.
  template <typename Body>
  auto call(Body body) -> decltype(body(worker())) {
    const progress::Lock lock(engine_);
    if (!lock) return lock.refusal();
    if (engine_.has_exited()) return Error{Errc::kAborted, "exiting"};
    return body(worker());
  }
  // Creates them on first use.
  Result<std::shared_ptr<progress::PathCallbacks>> path_callbacks(ConnectionId connection);

  // Nothing if the call is refused.
  std::optional<std::span<const Event>> poll(Duration timeout);
  void wake();
  int fd() const { return readable_.get(); }
  bool prepare_to_sleep();

 private:
  void on_progress() override;
  void on_exit() override { on_progress(); }
  bool has_news() const;
  void end_sleep();
  void forget_closed(progress::Lock& lock, std::span<const Event> events);

  Fd readable_;  // An eventfd.
  std::atomic<bool> woken_ = false;
  // Under the lock.
  progress::Waiter* waiter_ = nullptr;
  // The application sleeps on fd(). That counts as an asynchronous call.
  bool watched_ = false;
  bool signalled_ = false;
  std::unordered_map<ConnectionId, std::shared_ptr<progress::PathCallbacks>> path_callbacks_;
  progress::ProgressEngine engine_;
};

}  // namespace dts::runtime
