#include "dts/runtime/live_workers.h"

#include <linux/membarrier.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <thread>
#include <vector>

#include "base/fork.h"

namespace dts::runtime::live_workers {
namespace {

// A call that takes longer is stuck, or is the one from which exit() was called.
constexpr Duration kCallWait = std::chrono::seconds(1);
// With several workers, none may wait longer for its turn.
constexpr Duration kTurn = std::chrono::milliseconds(1);

// All under lock_process(). The list is never destroyed, since it is needed after every static is.
std::vector<Loop*>* loops = nullptr;
pid_t owner = 0;
std::atomic<std::thread::id> exiting_thread;

// The lock is not needed, because the child has one thread.
void after_fork_in_child() {
  if (loops == nullptr) return;
  for (Loop* loop : *loops) loop->gate().raise(CallGate::kInherited);
  loops->clear();
}

[[gnu::constructor]] void watch_forks() { pthread_atfork(nullptr, nullptr, after_fork_in_child); }

bool take_over(Loop& loop, TimePoint deadline) {
  // A signal handler that calls exit() in poll()'s wait leaves the worker in good order.
  while (loop.gate().is_in_use() && !loop.is_waiting_on_this_thread()) {
    if (Clock::now() >= deadline) return false;
    std::this_thread::sleep_for(kTurn / 10);
  }
  return true;
}

// Not atexit(): this must come after the application's handlers and static destructors, which may
// still send.
[[gnu::destructor(101)]] void deliver_at_exit() {
  auto lock = lock_process();
  if (loops == nullptr || loops->empty() || owner != getpid()) return;
  exiting_thread = std::this_thread::get_id();
  std::vector<Loop*> all = std::move(*loops);
  lock.unlock();

  for (Loop* loop : all) {
    loop->gate().raise(CallGate::kExiting);
    loop->wake();
  }
  syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0);
  syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0);
  const TimePoint deadline = Clock::now() + kCallWait;
  std::erase_if(all, [&](Loop* loop) { return !take_over(*loop, deadline); });

  for (Loop* loop : all) loop->abandon();
  while (!all.empty()) {
    const Duration turn = all.size() == 1 ? kForever : kTurn;
    std::erase_if(all, [&](Loop* loop) { return !loop->deliver(turn); });
  }
}

}  // namespace

void add(Loop& loop) {
  const auto lock = lock_process();
  if (loops == nullptr) loops = new std::vector<Loop*>;
  loops->push_back(&loop);
  owner = getpid();
}

void remove(Loop& loop) {
  auto lock = lock_process();
  std::erase(*loops, &loop);
  lock.unlock();
  // The exiting thread may be about to use it.
  if (exiting_thread.load() != std::thread::id()) stop_unless_exiting_thread(loop.gate());
}

void stop_unless_exiting_thread(CallGate& gate) {
  if (exiting_thread.load() == std::this_thread::get_id()) return;
  gate.leave();
  while (true) pause();
}

}  // namespace dts::runtime::live_workers
