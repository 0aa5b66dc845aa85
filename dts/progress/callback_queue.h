// The application's code, on its way to a thread that may run it.
#pragma once

#include <memory>

#include "dts/progress/intrusive_list.h"

namespace dts::progress {

class Callback : public ListHook<> {
 public:
  virtual ~Callback() = default;
  // The engine's lock is not held.
  virtual void run() noexcept = 0;

 private:
  friend class CallbackQueue;
  std::shared_ptr<Callback> self_;  // While it is queued.
};

// Callbacks in the order in which they became due. A ProgressEngine owns it, and uses it under its
// lock.
class CallbackQueue {
 public:
  CallbackQueue() = default;
  CallbackQueue(const CallbackQueue&) = delete;
  CallbackQueue& operator=(const CallbackQueue&) = delete;
  ~CallbackQueue() {
    while (!empty()) pop();
  }

  bool empty() const { return queue_.empty(); }
  // Needs no memory. A callback that is queued already keeps its place.
  void push(std::shared_ptr<Callback> callback) {
    if (callback->is_linked()) return;
    queue_.push_back(*callback);
    queue_.back().self_ = std::move(callback);
  }
  std::shared_ptr<Callback> pop() {
    Callback& first = queue_.front();
    queue_.pop_front();
    return std::move(first.self_);
  }

 private:
  List<Callback> queue_;
};

}  // namespace dts::progress
