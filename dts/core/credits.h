// Flow control for messages: how much of the peer's message buffer this end may have filled.
#pragma once

#include <algorithm>
#include <cstdint>

#include "base/ring.h"
#include "dts/core/frames.h"
#include "dts/core/settings.h"

namespace dts::core {

// Each message, announcement and notice is charged when it leaves, and refunded when the peer's
// application has taken it. The peer reports only `consumed`, a cumulative number that no switch
// can lose or repeat. The Requester owns it.
class Credits {
 public:
  struct Charge {
    Seq seq;
    std::uint64_t total;  // With all before it.
  };

  void set_window(std::uint32_t bytes) { window_ = bytes; }
  void widen_window(std::uint64_t bytes) { window_ = std::max(window_, bytes); }
  void shrink() { charges_.shrink(); }

  std::uint64_t left() const { return returned_ + window_ - charged_; }
  bool allows(std::uint32_t payload) const { return credit_for(payload) <= left(); }
  void charge(Seq seq, std::uint32_t payload) {
    charged_ += credit_for(payload);
    charges_.push({seq, charged_});
  }

  // For a run: fill some of the spare charges, then push them.
  std::span<Charge> spare_run(std::size_t wanted) { return charges_.spare_run(wanted); }
  std::uint64_t charged() const { return charged_; }
  void push_filled(std::size_t count, std::uint64_t total) {
    charges_.push_filled(count);
    charged_ = total;
  }

  bool all_received(Seq received) const {
    return charges_.empty() || charges_.back().seq <= received;
  }

  void on_consumed(Seq consumed) {
    if (all_received(consumed)) {
      charges_.clear();
      returned_ = charged_;
    }
    for (; !charges_.empty() && charges_.front().seq <= consumed; charges_.pop()) {
      returned_ = charges_.front().total;
    }
  }
  // After a switch: what the peer never received takes no room there.
  void refund_after(Seq received) {
    while (!all_received(received)) charges_.truncate(charges_.size() - 1);
    charged_ = charges_.empty() ? returned_ : charges_.back().total;
  }

 private:
  Ring<Charge> charges_;
  std::uint64_t charged_ = 0;
  std::uint64_t returned_ = 0;
  std::uint64_t window_ = 0;
};

}  // namespace dts::core
