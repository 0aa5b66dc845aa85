#include "dts/worker/owned_worker.h"

#include "dts/worker/context_access.h"
#include "dts/worker/live_workers.h"

namespace dts::runtime {

bool GatedCall::on_alert(WorkerImpl& worker) {
  if (worker.gate().has(CallGate::kInherited)) return false;
  if (worker.gate().has(CallGate::kExiting)) {
    worker.gate().leave();
    live_workers::hold_unless_exiting_thread();
    return false;
  }
  worker.notify_revocations();
  return true;
}

void WorkerDeleter::operator()(WorkerImpl* worker) const {
  // Its sockets and queue pairs are still the parent's.
  if (worker->gate().has(CallGate::kInherited)) return;
  // After one worker has run out of time, those destroyed just after it get a much shorter limit,
  // so that their waits do not add up.
  static thread_local TimePoint gave_up_at{};
  const TimePoint began = Clock::now();
  const bool follows_failure = began - gave_up_at < std::chrono::seconds(1);
  const Duration limit = worker->config().session_timeout / (follows_failure ? 32 : 1);
  // One call for each step, so that exit() on another thread can take over between them.
  if (const GatedCall call(*worker); call) worker->abandon(limit);
  for (bool more = true; more;) {
    const GatedCall call(*worker);
    more = call && worker->deliver(kForever);
  }
  if (Clock::now() - began >= limit) gave_up_at = Clock::now();
  live_workers::remove(*worker);
  delete worker;
}

Result<OwnedWorker> make_worker(const Context& context) {
  const std::shared_ptr<ContextImpl>& impl = ContextAccess::impl_of(context);
  if (impl->process.is_inherited()) return inherited_error();
  impl->process.claim();
  if (auto watched = impl->keys ? impl->keys->watch() : Result<>(); !watched)
    return watched.error();
  auto reactor = Reactor::create(Reactor::InChild::kClose);
  if (!reactor) return reactor.error();
  auto worker = std::make_unique<WorkerImpl>(impl, std::move(*reactor));
  live_workers::add(*worker);
  return OwnedWorker(worker.release());
}

}  // namespace dts::runtime
