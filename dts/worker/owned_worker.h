// How the workers behind the public handles begin and end.
#pragma once

#include <memory>

#include "dts/worker/worker_impl.h"

namespace dts::runtime {

// Holds a worker's gate for one call. The call may use the worker only if this is true.
class GatedCall {
 public:
  explicit GatedCall(WorkerImpl& worker)
      : worker_(worker), allowed_(worker.gate().enter() == 0 || on_alert(worker)) {}
  GatedCall(const GatedCall&) = delete;
  GatedCall& operator=(const GatedCall&) = delete;
  ~GatedCall() { worker_.gate().leave(); }

  explicit operator bool() const { return allowed_; }

 private:
  [[gnu::cold]] static bool on_alert(WorkerImpl& worker);

  WorkerImpl& worker_;
  bool allowed_;
};

// First delivers the sends that have completed. In a forked child it does nothing.
struct WorkerDeleter {
  void operator()(WorkerImpl* worker) const;
};
using OwnedWorker = std::unique_ptr<WorkerImpl, WorkerDeleter>;

// The worker is one of the live_workers.
Result<OwnedWorker> make_worker(const Context& context);

}  // namespace dts::runtime
