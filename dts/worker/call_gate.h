// How another thread signals to a worker, which has no lock.
#pragma once

#include <atomic>
#include <cstdint>

namespace dts::runtime {

// Marks a worker as being inside a public call, and holds alerts that the next call must act on.
// The worker owns it. The worker's thread calls enter() and leave(), and any thread may call
// raise().
//
// A call costs two plain stores and a load. A thread that wants to take the worker over raises an
// alert, orders every processor's accesses with membarrier(), and then waits until is_in_use() is
// false. Either that thread sees the caller inside, or the caller sees the alert.
class CallGate {
 public:
  enum Alert : std::uint8_t {
    kRevoked = 1,    // A region has been revoked, and a peer holds its key.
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
  bool has(Alert alert) const { return (alerts() & alert) != 0; }
  void raise(Alert alert) { alerts_.fetch_or(alert); }
  void clear(Alert alert) { alerts_.fetch_and(~alert); }

 private:
  std::atomic<bool> inside_ = false;
  std::atomic<std::uint8_t> alerts_ = 0;
};

}  // namespace dts::runtime
