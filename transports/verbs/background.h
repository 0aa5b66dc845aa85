// The transport's one thread, for calls that may block and for watching devices.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>

#include "base/reactor.h"
#include "dts/error.h"

namespace dts::transport::verbs {

// Runs a reactor on a thread of its own, so that no worker waits for a verbs call that blocks.
// Devices owns it. Any thread may post to it.
class Background {
 public:
  Background() = default;
  ~Background() { stop(); }

  // The owner serialises these two. Everything below needs a thread that has started.
  Result<> start();
  void stop();  // Runs what was posted first.
  bool started() const { return thread_.joinable(); }

  Reactor& reactor() { return *reactor_; }
  void post(std::function<void()> task) { reactor_->post(std::move(task)); }
  // Drops a reference on that thread, after everything posted so far, since a destructor may block.
  void dispose(std::shared_ptr<void> object);

 private:
  void run();

  std::unique_ptr<Reactor> reactor_;
  std::thread thread_;
  std::atomic<bool> stopping_ = false;
};

// Posts tasks from other threads to a worker's reactor. It is shared, because a thread may still
// hold it when the worker is gone; tasks are then dropped.
class WorkerQueue : public std::enable_shared_from_this<WorkerQueue> {
 public:
  explicit WorkerQueue(Reactor& reactor) : reactor_(&reactor) {}

  // From any thread. A task must own no verbs object: it may outlive the transport, unrun.
  void post(std::function<void()> task);
  // As post(), but it tries again for as long as memory is short. Not from the worker's thread.
  void post_patiently(const std::function<void()>& task);
  // From the worker. No task runs afterwards.
  void close();

 private:
  std::mutex mutex_;
  Reactor* reactor_;
};

}  // namespace dts::transport::verbs
