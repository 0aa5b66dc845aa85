// One listener's state on the engine's thread.
#pragma once

#include <deque>

#include "frontends/blocking/channel.h"

namespace dts::blocking {

class Backlog {
 public:
  Backlog(const ListenerInfo& info, std::size_t size_max, Timers& timers)
      : info_(info), size_max_(size_max), waiters_(timers) {}

  const ListenerInfo& info() const { return info_; }

  void accept(Deadline deadline, Callback<std::shared_ptr<Channel>> done) {
    waiters_.push(std::move(done), deadline, "timed out");
    serve();
  }
  void offer(std::shared_ptr<Channel> channel) {
    // The worker bounds the live ones. One that has ended holds no message.
    if (channels_.size() >= size_max_) std::erase_if(channels_, std::mem_fn(&Channel::has_ended));
    channels_.push_back(std::move(channel));
    serve();
  }
  void close() {
    closed_ = true;
    for (const auto& channel : channels_) channel->abort([](const Result<>&) {});
    channels_.clear();
    serve();
  }

 private:
  void serve() {
    if (closed_) waiters_.fail_all(make_error(Errc::kClosed, "the listener is closed"));
    for (; !waiters_.empty() && !channels_.empty(); channels_.pop_front()) {
      waiters_.pop().done(std::move(channels_.front()));
    }
  }

  ListenerInfo info_;
  std::size_t size_max_;
  Waiters<std::shared_ptr<Channel>> waiters_;
  std::deque<std::shared_ptr<Channel>> channels_;
  bool closed_ = false;
};

}  // namespace dts::blocking
