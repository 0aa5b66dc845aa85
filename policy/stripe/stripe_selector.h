// Decides which paths carry chunks.
#pragma once

#include <array>

#include "policy/deadline.h"
#include "policy/path_index.h"
#include "policy/path_preference.h"
#include "policy/selector/hold_down_timer.h"

namespace dts::policy {

// The paths of the stripe work together while one of them is active, unless somebody has named a
// path to be on. A path that has failed rejoins after its hold-down. It does no I/O and reads no
// clock.
class StripeSelector {
 public:
  StripeSelector(PathSet stripe, const HoldDown& hold_down)
      : stripe_(stripe), hold_down_(hold_down) {}

  // The leader's, which both ends follow.
  void set_preference(const PathPreference& preference) {
    is_pinned_ = preference.kind > PathPreference::Kind::kStay;
  }
  void on_failed(PathIndex path, TimePoint now) {
    // A link that fails during the hold-down only restarts it.
    if (!failed_[path]) timers_[path].on_left(hold_down_, now);
    timers_[path].restart();
    failed_.set(path);
  }

  // `ready` are the paths whose links answer. The result is empty, or includes `active`. Call it
  // again by `next`.
  PathSet choose(PathIndex active, PathSet ready, TimePoint now, TimePoint& next) {
    for (PathIndex path = 0; path < timers_.size(); ++path) {
      if (!failed_[path] || !stripe_[path]) continue;
      HoldDownTimer& timer = timers_[path];
      ready[path] ? timer.on_good_probe(now) : timer.restart();
      if (path == active || timer.is_complete(1, now)) {
        timer.on_entered(now);
        failed_.reset(path);
      } else if (ready[path]) {
        schedule_tick(now + std::max(hold_down_.first / 4, kTickMin), now, next);
      }
    }
    if (is_pinned_ || !stripe_[active]) return {};
    return (stripe_ & ready & ~failed_).set(active);
  }

 private:
  static constexpr Duration kTickMin = std::chrono::milliseconds(1);

  PathSet stripe_;
  HoldDown hold_down_;
  bool is_pinned_ = false;
  PathSet failed_;
  std::array<HoldDownTimer, PathSet().size()> timers_;
};

}  // namespace dts::policy
