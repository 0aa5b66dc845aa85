#include "frontends/preload/helper/loop.h"

#include <sched.h>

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
  const bool spins = spin_.is_spinning();
  // The program that the helper has just woken may be waiting for this processor.
  if (spins && ready_.empty()) sched_yield();
  // A worker that does not sleep seldom looks at descriptors while its links are on RDMA.
  if (spins) reactor_.run_descriptors(now());
  polling_ = true;
  const auto events = worker_.poll(spins || !ready_.empty() ? Duration() : kForever);
  polling_ = false;
  spin_.on_polled(now(), !events.empty() || !ready_.empty());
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
