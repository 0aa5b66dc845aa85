// Resets the sockets of fenced links, and puts that off when many are fenced together.
#pragma once

#include <chrono>
#include <cstddef>
#include <utility>
#include <vector>

#include "base/fd.h"
#include "base/out_of_memory.h"
#include "base/reactor.h"
#include "transports/tcp/socket.h"

namespace dts::transport::tcp {

// A socket that nobody reads touches no memory, so a fence need not wait for its reset. When a path
// dies under many connections, the resets would be a fifth of the work of their switches. It is
// part of the BufferPool, and only the worker's thread calls it. Destroying it closes the sockets.
class ResetQueue {
 public:
  // This many are reset at once. The rest of a burst waits until kBurstTime after its start.
  static constexpr std::size_t kBatch = 16;
  static constexpr Duration kBurstTime = std::chrono::milliseconds(150);

  explicit ResetQueue(Reactor& reactor)
      : reactor_(reactor), timer_(reactor, [this] { reset_batch(); }) {}

  void reset(Fd socket) {
    if (reactor_.now() >= burst_until_) {
      burst_until_ = reactor_.now() + kBurstTime;
      burst_size_ = 0;
    }
    if (++burst_size_ <= kBatch || !if_memory_allows([this] { waiting_.emplace_back(); })) {
      return reset_connection(std::move(socket));
    }
    waiting_.back() = std::move(socket);
    if (timer_.due() == kNever) timer_.arm(burst_until_);
  }

 private:
  // One batch for each poll, so that the connections' traffic goes on in between.
  void reset_batch() {
    for (std::size_t count = 0; count < kBatch && !waiting_.empty(); ++count) {
      reset_connection(std::move(waiting_.back()));
      waiting_.pop_back();
    }
    if (!waiting_.empty()) timer_.arm(reactor_.now());
  }

  Reactor& reactor_;
  TimePoint burst_until_{};
  std::size_t burst_size_ = 0;
  std::vector<Fd> waiting_;
  Timer timer_;
};

}  // namespace dts::transport::tcp
