// The failure detector's evidence about one path.
#pragma once

#include <algorithm>

#include "base/time.h"
#include "policy/rtt_filter.h"
#include "policy/shared_path_state.h"

namespace dts::policy {

// When the path was last asked for a sign of life, and when it last gave one. FailureDetector keeps
// one for each path, starts it afresh with each new link, and shows it to its parts.
struct PathLiveness {
  SharedPathState* shared = nullptr;
  bool up = false;

  TimePoint alive_at{};
  TimePoint asked_at{};                 // Zero if the path is to be asked at once.
  TimePoint unanswered_since = kNever;  // When it was first asked after its last sign of life.
  TimePoint suspected_at = kNever;      // See BlackholeDetector::check_standby().
  TimePoint rail_progress_at{};         // A chunk was last confirmed while it was not active.

  TimePoint ping_at = kNever;  // When the outstanding ping was sent.
  TimePoint pong_at{};
  TimePoint answered_ping_at{};  // When the ping was sent that the latest pong answered.
  RttFilter round_trips;

  TimePoint probe_at = kNever;  // When the outstanding probe was sent.
  TimePoint probe_answered_at{};
  TimePoint host_asked_at{};
  TimePoint host_answered_at{};  // Zero again once a check finds that the host does not answer.

  void mark_alive(TimePoint now) {
    alive_at = now;
    unanswered_since = kNever;
  }
  // Each tick calls this, so that mark_alive(), which runs for every operation, need not.
  void share_alive_at() const {
    shared->heard_at = std::max(shared->heard_at, alive_at);
    shared->probe.on_heard(alive_at);
  }
  bool awaits_answer() const { return unanswered_since != kNever; }
};

}  // namespace dts::policy
