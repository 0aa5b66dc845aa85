// Lets a few members of a large peer group test a silent path for all of them.
#pragma once

#include <algorithm>
#include <cstdint>

#include "base/time.h"

namespace dts::policy {

// When a path dies under a thousand busy connections, their probe rounds would cost more time than
// the switch does. So while no member hears from the path, only the first few run rounds. Once
// several members have lost the path, that holds for all that have waited since those rounds began.
//
// The probe ends as soon as any member hears from the path, because then only some of its ECMP
// routes can have failed, and each member must decide for itself.
class GroupProbe {
 public:
  static constexpr std::uint32_t kProbers = 8;
  static constexpr std::uint32_t kQuorum = 4;

  void on_heard(TimePoint at) {
    if (at >= started_at_) probers_ = verdicts_ = 0;
  }
  // A member has begun its probe rounds.
  void on_first_round(TimePoint now, Duration grace) {
    if (probers_++ == 0) {
      started_at_ = now;
      grace_until_ = kNever;
    }
    grace_until_ = std::min(grace_until_, now + grace);
  }
  // A member has dropped its link as dead. Either end may have found that out: the peer is often
  // first, and then switches the probers before they have decided.
  void on_verdict() {
    if (probers_ != 0) ++verdicts_;
  }

  bool has_enough_probers() const { return probers_ >= kProbers; }
  bool has_quorum() const { return verdicts_ >= kQuorum; }
  // From when the path counts as dead. The members whose routes work first get time to be heard.
  TimePoint dead_from() const { return has_quorum() ? grace_until_ : kNever; }
  // Whether a member that has waited for an answer since then may leave the rounds to the probers.
  bool covers(TimePoint waiting_since) const {
    return (has_enough_probers() || has_quorum()) && waiting_since <= started_at_;
  }
  // Whether even the idle members must take the path for dead. It takes a large majority, because
  // if only some routes have failed, the members on the others may simply have finished their work.
  bool covers_all(std::uint32_t members) const {
    return has_quorum() && verdicts_ >= members - members / 4;
  }
  TimePoint started_at() const { return started_at_; }

 private:
  TimePoint started_at_{};
  TimePoint grace_until_ = kNever;
  std::uint32_t probers_ = 0;
  std::uint32_t verdicts_ = 0;
};

}  // namespace dts::policy
