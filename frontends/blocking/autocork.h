// Lets the sends of a long burst share system calls and doorbells, as TCP's autocorking does.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "base/time.h"

namespace dts::blocking {

// A *burst* is a run of small sends on one connection, with no other call between them, from a
// caller that on average comes back sooner than a send takes to leave. Only such a caller is held
// up by the sending itself. Any other send leaves at once, and so do the first ones of a burst.
//
// A corked send leaves with a later one, in the next poll, or when the background thread takes
// over. An OperationQueue owns it, and it reads no clock.
class Autocork {
 public:
  static constexpr std::size_t kBurstMin = 32;
  static constexpr std::size_t kBytesMax = 64 << 10;
  static constexpr Duration kDelayMin = std::chrono::microseconds(100);

  // `call` numbers the engine's calls, and `idle` is the time since the one before returned.
  // Returns whether to cork this send. If not, and is_timing(), call on_sent() afterwards.
  bool on_send(std::uint64_t call, Duration idle, std::size_t size) {
    idle_ = count_ == 0 ? idle : (7 * idle_ + idle) / 8;
    const bool continues = may_continue(call) && (count_ < 2 || idle_ < send_time_ / 2);
    last_call_ = call;
    count_ = continues ? count_ + 1 : 0;
    corked_bytes_ += std::max(size, kBytesMax / kCorkedMax);
    if (in_burst() && corked_bytes_ < kBytesMax) return true;
    corked_bytes_ = 0;
    return false;
  }
  // If not, on_send() does not look at `idle`.
  bool may_continue(std::uint64_t call) const { return call == last_call_ + 1; }
  bool is_timing() const { return count_ != 0 && !in_burst(); }
  void on_sent(Duration took) { send_time_ = count_ == 1 ? took : (3 * send_time_ + took) / 4; }

  bool in_burst() const { return count_ >= kBurstMin; }
  // How long the last sends of a burst may wait for the background thread.
  Duration delay() const { return std::max(kDelayMin, 16 * send_time_); }

 private:
  static constexpr std::size_t kCorkedMax = 32;

  std::uint64_t last_call_ = UINT64_MAX - 1;
  std::size_t count_ = 0;  // The sends of this burst, after its first.
  std::size_t corked_bytes_ = 0;
  Duration idle_{};
  Duration send_time_{};
};

}  // namespace dts::blocking
