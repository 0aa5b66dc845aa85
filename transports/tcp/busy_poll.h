// While a worker spins and one socket brings all its input, reading that socket directly is faster
// than asking epoll first.
#pragma once

#include <chrono>
#include <utility>

#include "base/time.h"

namespace dts::transport::tcp {

// Picks that socket, takes it out of the reactor, and puts it back after a lull. It is part of the
// BufferPool, and only the worker's thread calls it.
class BusyPoll {
 public:
  // A socket is read directly after this many inputs in a row, with no sleep or lull between them.
  // Fewer would not pay for the two calls to epoll_ctl.
  static constexpr int kStreak = 16;
  static constexpr Duration kLull = std::chrono::milliseconds(1);

  class Socket {
   public:
    virtual bool read_directly() = 0;  // Returns whether there was anything.
    virtual void update_watch() = 0;   // After holds() has changed.

   protected:
    ~Socket() = default;
  };

  bool holds(const Socket& socket) const { return held_ == &socket; }
  bool holds_any() const { return held_ != nullptr; }

  // For input that the reactor has found.
  void on_input(Socket& socket, TimePoint now) {
    if (held_ != nullptr) return;
    const bool continues = std::exchange(latest_, &socket) == &socket && now - input_at_ < kLull;
    streak_ = continues ? streak_ + 1 : 1;
    input_at_ = now;
  }

  bool poll(TimePoint now) {
    if (held_ == nullptr) {
      if (streak_ < kStreak) return false;
      held_ = latest_;
      held_->update_watch();
    }
    if (held_->read_directly()) {
      input_at_ = now;
      return true;
    }
    if (now - input_at_ >= kLull) release();
    return false;
  }

  // Leaves every socket to the reactor again.
  void release() {
    streak_ = 0;
    if (held_ != nullptr) std::exchange(held_, nullptr)->update_watch();
  }
  void forget(const Socket& socket) {
    if (latest_ == &socket) *this = {};
  }

 private:
  Socket* latest_ = nullptr;
  Socket* held_ = nullptr;  // Null or latest_.
  int streak_ = 0;
  TimePoint input_at_;
};

}  // namespace dts::transport::tcp
