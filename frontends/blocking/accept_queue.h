// One listener's state on the engine's thread.
#pragma once

#include <deque>

#include "frontends/blocking/pending_calls.h"

namespace dts::blocking {

// Matches a listener's new connections with the callers of accept(), each in order. The Listener
// handle and the EngineThread share it, and only the engine's thread calls it.
class AcceptQueue {
 public:
  AcceptQueue(const ListenerInfo& info, std::size_t size_max, Timers& timers)
      : info_(info), size_max_(size_max), waiters_(timers) {}

  const ListenerInfo& info() const { return info_; }

  void accept(Deadline deadline, Callback<std::shared_ptr<PendingCalls>> done) {
    waiters_.push(std::move(done), deadline, "timed out");
    serve();
  }
  void offer(std::shared_ptr<PendingCalls> calls) {
    // connections_max bounds the live connections, so only ended ones can overfill the queue. Those
    // hold no message, and can be dropped.
    if (queue_.size() >= size_max_) std::erase_if(queue_, std::mem_fn(&PendingCalls::has_ended));
    queue_.push_back(std::move(calls));
    serve();
  }
  void close() {
    closed_ = true;
    for (const auto& calls : queue_) calls->abort([](const Result<>&) {});
    queue_.clear();
    serve();
  }

 private:
  void serve() {
    if (closed_) waiters_.fail_all(make_error(Errc::kClosed, "the listener is closed"));
    for (; !waiters_.empty() && !queue_.empty(); queue_.pop_front()) {
      waiters_.pop().done(std::move(queue_.front()));
    }
  }

  ListenerInfo info_;
  std::size_t size_max_;
  Waiters<std::shared_ptr<PendingCalls>> waiters_;
  std::deque<std::shared_ptr<PendingCalls>> queue_;
  bool closed_ = false;
};

}  // namespace dts::blocking
