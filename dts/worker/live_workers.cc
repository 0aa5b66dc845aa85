#include "dts/worker/live_workers.h"

#include <linux/membarrier.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <thread>
#include <vector>

#include "base/fork.h"
#include "base/out_of_memory.h"

namespace dts::runtime::live_workers {
namespace {

// A process that still runs this long after the delivery is waiting for one of its other threads.
constexpr Duration kHoldAfterDelivery = std::chrono::seconds(1);
// A worker can change threads, so a call that seems to be the exiting thread's own may yet return.
constexpr Duration kOwnCallWait = std::chrono::milliseconds(100);
// With several workers to deliver for, each waits for input this long at most before the next runs.
constexpr Duration kTurn = std::chrono::milliseconds(1);

// All under lock_process(). The list is never destroyed, since it is needed after every static is.
std::vector<WorkerImpl*>* workers = nullptr;
pid_t owner = 0;

std::atomic<std::thread::id> exiting_thread;
std::atomic<TimePoint> others_held_until = kNever;

// The lock is not needed, because the child has one thread.
void after_fork_in_child() {
  if (workers == nullptr) return;
  for (WorkerImpl* worker : *workers) worker->gate().raise(CallGate::kInherited);
  workers->clear();
}

[[gnu::constructor]] void watch_forks() { pthread_atfork(nullptr, nullptr, after_fork_in_child); }

// Returns false if the worker stays inside a call, where its state may be half changed.
bool take_over(WorkerImpl& worker, TimePoint began) {
  const Reactor& reactor = worker.reactor();
  // A signal handler that calls exit() in poll()'s wait leaves the worker in good order.
  while (worker.gate().is_in_use() && !reactor.is_waiting_on_this_thread()) {
    const Duration limit =
        reactor.was_run_by_this_thread() ? kOwnCallWait : worker.config().session_timeout;
    if (Clock::now() - began >= limit) return false;
    std::this_thread::sleep_for(kTurn / 10);
  }
  return true;
}

// Not atexit(): this must come after the program's own handlers and static destructors, which may
// still send.
[[gnu::destructor(101)]] void deliver_at_exit() {
  auto lock = lock_process();
  if (workers == nullptr || workers->empty() || owner != getpid()) return;
  exiting_thread = std::this_thread::get_id();
  std::vector<WorkerImpl*> all = std::move(*workers);
  lock.unlock();

  for (WorkerImpl* worker : all) {
    worker->gate().raise(CallGate::kExiting);
    worker->wake();
  }
  syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0);
  syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0);
  const TimePoint began = Clock::now();
  if (std::erase_if(all, [&](WorkerImpl* worker) { return !take_over(*worker, began); }) != 0) {
    // This avoids the log, because the interrupted call may hold its mutex.
    std::fputs("dts: exit interrupted a worker's call; its unconfirmed sends are lost\n", stderr);
  } else {
    // Close the regions, because static destructors may have freed their memory, and exit()
    // destroys no Region on a stack. Closing waits for every worker of the context, so it is
    // skipped if a worker was interrupted.
    for (WorkerImpl* worker : all) {
      if (worker->has_unconfirmed_sends()) if_memory_allows([worker] { worker->close_regions(); });
    }
  }

  for (WorkerImpl* worker : all) worker->abandon(worker->config().session_timeout);
  while (!all.empty()) {
    const Duration turn = all.size() == 1 ? kForever : kTurn;
    std::erase_if(all, [&](WorkerImpl* worker) { return !worker->deliver(turn); });
  }
  others_held_until = Clock::now() + kHoldAfterDelivery;
}

}  // namespace

void add(WorkerImpl& worker) {
  const auto lock = lock_process();
  if (workers == nullptr) workers = new std::vector<WorkerImpl*>;
  workers->push_back(&worker);
  owner = getpid();
}

void remove(WorkerImpl& worker) {
  auto lock = lock_process();
  std::erase(*workers, &worker);
  lock.unlock();
  // The exiting thread may be about to use it.
  if (exiting_thread.load() != std::thread::id()) hold_unless_exiting_thread();
}

void hold_unless_exiting_thread() {
  if (exiting_thread.load() == std::this_thread::get_id()) return;
  do {
    std::this_thread::sleep_for(10 * kTurn);
  } while (Clock::now() < others_held_until.load());
}

}  // namespace dts::runtime::live_workers
