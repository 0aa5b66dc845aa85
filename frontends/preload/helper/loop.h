// The helper's one thread: a dts worker, and the tasks that run between its polls.
#pragma once

#include <boost/intrusive/list.hpp>
#include <functional>
#include <span>

#include "base/reactor.h"
#include "dts/event.h"
#include "frontends/preload/stream/spin_policy.h"

namespace dts::runtime {
class WorkerImpl;
}

namespace dts::preload {

class Loop;

// A function that runs soon after it is scheduled. The reactor's callbacks run inside the worker's
// poll, so they only schedule tasks. A task may call the worker, and as its last act destroy
// itself.
class Task : public boost::intrusive::list_base_hook<
                 boost::intrusive::link_mode<boost::intrusive::auto_unlink>> {
 public:
  Task(Loop& loop, std::function<void()> body);

  void schedule();
  // Has no effect if it is already set to run earlier.
  void schedule_by(TimePoint time) {
    if (time < timer_.due()) timer_.arm(time);
  }

 private:
  friend class Loop;
  Loop& loop_;
  std::function<void()> body_;
  Timer timer_;
};

class Loop {
 public:
  // After it has had work, the loop may poll for `spin` before it sleeps.
  Loop(runtime::WorkerImpl& worker, Duration spin);

  runtime::WorkerImpl& worker() const { return worker_; }
  Reactor& reactor() const { return reactor_; }
  TimePoint now() const { return reactor_.now(); }

  // Waits until there is an event or a task. The events are good until the next call.
  std::span<const Event> poll();
  // A task that is scheduled meanwhile waits for the next call, so none can starve the worker.
  void run_tasks();

 private:
  friend class Task;
  using Tasks = boost::intrusive::list<Task, boost::intrusive::constant_time_size<false>>;

  runtime::WorkerImpl& worker_;
  Reactor& reactor_;
  SpinPolicy spin_;
  Tasks ready_;
  bool polling_ = false;
};

}  // namespace dts::preload
