#include "transports/verbs/control_pool.h"

#include <algorithm>
#include <tuple>

#include "base/thread.h"

namespace dts::transport::verbs {
namespace {

constexpr Duration kStuckAfter = std::chrono::seconds(2);

thread_local bool may_block = false;

}  // namespace

Result<std::shared_ptr<ControlPool>> ControlPool::start() {
  std::shared_ptr<ControlPool> pool(new ControlPool);
  if (const auto added = pool->add_thread(); !added) return added.error();
  return pool;
}

Result<> ControlPool::add_thread() {
  auto thread = start_thread("dts-control", [this] { serve(); });
  if (!thread) return thread.error();
  threads_.push_back(std::move(*thread));
  return {};
}

void ControlPool::stop() {
  std::unique_lock lock(mutex_);
  if (std::exchange(stopping_, true)) return;
  lock.unlock();
  changed_.notify_all();
  for (std::thread& thread : threads_) thread.join();
  if (id_pool_) id_pool_->stop();
}

void ControlPool::let_this_thread_block() { may_block = true; }

void ControlPool::dispose(Task& task) { may_block ? task.run() : enqueue(task, false); }

void ControlPool::dispose_of_id(Task& task) {
  std::unique_lock lock(mutex_);
  if (!id_pool_ && !stopping_) {
    if_memory_allows([this] {
      if (auto started = start()) id_pool_ = std::move(*started);
    });
  }
  ControlPool* const pool = id_pool_.get();
  lock.unlock();
  pool != nullptr ? pool->enqueue(task, false) : dispose(task);
}

void ControlPool::enqueue(Task& task, bool is_urgent) {
  std::unique_lock lock(mutex_);
  if (stopping_) {
    lock.unlock();
    return task.run();
  }
  task.queued_at_ = Clock::now();
  task.is_urgent_ = is_urgent;
  task.next_ = is_urgent ? first_ : nullptr;
  (is_urgent || first_ == nullptr ? first_ : last_->next_) = &task;
  if (task.next_ == nullptr) last_ = &task;
  urgent_unfinished_ += is_urgent;
  // If no thread can be added, the task waits for one of the others.
  if (++unfinished_ > threads_.size() && threads_.size() < kThreadsMax) {
    if_memory_allows([this] { std::ignore = add_thread(); });
  }
  lock.unlock();
  changed_.notify_one();
}

void ControlPool::serve() {
  let_this_thread_block();
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [this] { return first_ != nullptr || stopping_; });
    if (first_ == nullptr) return;
    Task& task = *std::exchange(first_, first_->next_);
    const bool is_urgent = task.is_urgent_;
    lock.unlock();
    task.run();
    lock.lock();
    --unfinished_;
    urgent_unfinished_ -= is_urgent;
    if (is_urgent) late_since_ = kNever;
  }
}

bool ControlPool::is_late() const {
  const std::lock_guard lock(mutex_);
  return late_since_ != kNever;
}

void ControlPool::note_late() {
  const std::lock_guard lock(mutex_);
  if (urgent_unfinished_ != 0) late_since_ = std::min(late_since_, Clock::now());
}

bool ControlPool::is_stuck() const {
  const std::lock_guard lock(mutex_);
  const TimePoint since = std::min(late_since_, first_ != nullptr ? first_->queued_at_ : kNever);
  return since < Clock::now() - kStuckAfter;
}

}  // namespace dts::transport::verbs
