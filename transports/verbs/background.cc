#include "transports/verbs/background.h"

#include <pthread.h>

#include <csignal>
#include <system_error>

#include "base/out_of_memory.h"
#include "base/thread.h"

namespace dts::transport::verbs {

Result<> Background::start() {
  if (started()) return {};
  auto reactor = Reactor::create(Reactor::InChild::kClose);
  if (!reactor) return reactor.error();
  reactor_ = std::move(*reactor);
  auto thread = start_thread("dts-verbs", [this] { run(); });
  if (!thread) return thread.error();
  thread_ = std::move(*thread);
  return {};
}

void Background::stop() {
  if (!started()) return;
  if (!if_memory_allows([this] { post([this] { stopping_ = true; }); })) {
    stopping_ = true;  // What has not run by then is destroyed with the reactor.
    reactor_->wake();
  }
  thread_.join();
}

// With no memory for the task, the reference is dropped here.
void Background::dispose(std::shared_ptr<void> object) {
  if_memory_allows([&] { post([object = std::move(object)]() mutable { object.reset(); }); });
}

void Background::run() {
  while (!stopping_) {
    reactor_->run_descriptors(kNever);
    reactor_->update_now();
    reactor_->run_timers();
  }
}

void WorkerQueue::post(std::function<void()> task) {
  const std::lock_guard lock(mutex_);
  if (reactor_ == nullptr) return;
  reactor_->post([self = shared_from_this(), task = std::move(task)] {
    if (self->reactor_ != nullptr) task();
  });
}

void WorkerQueue::post_patiently(const std::function<void()>& task) {
  while (!if_memory_allows([&] { post(task); })) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    const std::lock_guard lock(mutex_);
    if (reactor_ == nullptr) return;
  }
}

void WorkerQueue::close() {
  const std::lock_guard lock(mutex_);
  reactor_ = nullptr;
}

}  // namespace dts::transport::verbs
