// What another thread can tell a worker, which has no lock, at the start of its next call.
#pragma once

#include <atomic>
#include <cstdint>

namespace dts::runtime {

// A call costs two plain stores and a load. A thread that wants the worker for itself raises an
// alert, makes every processor order its accesses with membarrier(), and then waits for the caller
// to leave: either it sees the caller inside, or the caller sees the alert.
class CallGate {
 public:
  enum Alert : std::uint8_t {
    kRevoked = 1,    // A region is gone, whose key a peer holds.
    kInherited = 2,  // This is a forked child.
    kExiting = 4,    // The thread that has called exit() takes the worker over.
  };

  // Returns the alerts.
  std::uint8_t enter() {
    inside_.store(true, std::memory_order_relaxed);
    std::atomic_signal_fence(std::memory_order_seq_cst);
    return alerts();
  }
  void leave() { inside_.store(false, std::memory_order_release); }
  bool is_in_use() const { return inside_.load(std::memory_order_acquire); }

  std::uint8_t alerts() const { return alerts_.load(std::memory_order_relaxed); }
  void raise(Alert alert) { alerts_.fetch_or(alert); }
  void clear(Alert alert) { alerts_.fetch_and(~alert); }

 private:
  std::atomic<bool> inside_ = false;
  std::atomic<std::uint8_t> alerts_ = 0;
};

}  // namespace dts::runtime
