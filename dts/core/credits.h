// How much of the peer's inbox this end may have filled.
#pragma once

#include <cstdint>

#include "base/ring.h"
#include "dts/core/frames.h"
#include "dts/core/settings.h"

namespace dts::core {

// The peer reports only `consumed`, a cumulative number that no switch can lose or repeat.
class Credits {
 public:
  void set_window(std::uint32_t bytes) { window_ = bytes; }

  bool allows(std::uint32_t payload) const { return used_ + kItemBytes + payload <= window_; }
  void charge(Seq seq, std::uint32_t payload) {
    charges_.push({seq, kItemBytes + payload});
    used_ += kItemBytes + payload;
  }

  bool all_received(Seq received) const {
    return charges_.empty() || charges_[charges_.size() - 1].seq <= received;
  }

  void on_consumed(Seq consumed) {
    for (; !charges_.empty() && charges_.front().seq <= consumed; charges_.pop()) {
      used_ -= charges_.front().bytes;
    }
  }
  // After a switch: what the peer never received takes no room there.
  void refund_after(Seq received) {
    for (; !charges_.empty() && charges_.back().seq > received;
         charges_.truncate(charges_.size() - 1)) {
      used_ -= charges_.back().bytes;
    }
  }

 private:
  struct Charge {
    Seq seq;
    std::uint32_t bytes;
  };

  Ring<Charge> charges_;
  std::uint64_t used_ = 0;
  std::uint64_t window_ = 0;
};

}  // namespace dts::core
