#include "frontends/preload/helper/loop.h"

#include "dts/worker/worker_impl.h"

namespace dts::preload {

Task::Task(Loop& loop, std::function<void()> body)
    : loop_(loop), body_(std::move(body)), timer_(loop.reactor(), [this] { schedule(); }) {}

void Task::schedule() {
  if (!is_linked()) loop_.ready_.push_back(*this);
  if (loop_.polling_) loop_.worker_.interrupt();
}

Loop::Loop(runtime::WorkerImpl& worker, Duration spin)
    : worker_(worker), reactor_(worker.reactor()), spin_(spin) {}

std::span<const Event> Loop::poll() {
  const bool spins = now() < spin_until_;
  // A worker that does not sleep seldom looks at descriptors while its links are on RDMA.
  if (spins) reactor_.run_descriptors(now());
  polling_ = true;
  const auto events = worker_.poll(spins || !ready_.empty() ? Duration() : kForever);
  polling_ = false;
  if (!events.empty() || !ready_.empty()) spin_until_ = now() + spin_;
  return events;
}

void Loop::run_tasks() {
  Tasks running;
  running.swap(ready_);
  while (!running.empty()) {
    Task& task = running.front();
    running.pop_front();
    task.body_();
  }
}

}  // namespace dts::preload
