// Decides when to end a connection that the application has dropped.
#pragma once

#include <algorithm>

#include "dts/core/session.h"

namespace dts::runtime {

// Keeps the session open until the peer has every send that was reported as complete, or until a
// time limit. The connection owns it, and only the worker's thread calls it.
class Linger {
 public:
  // `will_close` says that a close has been posted, or will be as soon as there is room. Otherwise
  // the connection ends in an abort, so that the peer does not take a cut stream for a whole one.
  Linger(TimePoint now, Duration limit, bool will_close)
      : limit_(now, limit),
        close_limit_(now, std::min(limit, kCloseWait)),
        will_close_(will_close) {}

  // A thread now waits for the connection to end, so the end must not depend on the peer's
  // application posting a receive.
  void mark_awaited() { awaited_ = true; }
  // Call it whenever the session has run, and by next_review(). It ends the session in time.
  void review(core::Session& session, TimePoint now) {
    const bool too_late = limit_.has_run_out(now);
    const bool too_late_to_close = close_limit_.has_run_out(now);
    const bool close_may_finish =
        will_close_ && !too_late_to_close && !(awaited_ && session.waits_for_large_receive());
    const Error why{Errc::kAborted, "left"};  // Short enough to need no memory.
    if (session.ending()) {
      if (session.phase() == core::Session::Phase::kEnded)
        session.end(why);  // Drops the messages that nobody will receive.
    } else if (session.count_unconfirmed() == 0 && !close_may_finish) {
      session.end(why);
    } else if (too_late || ((!will_close_ || session.closing()) && session.is_left_with_host())) {
      session.end_in_order(why);
    }
  }

  TimePoint next_review(TimePoint now) const {
    return std::min(limit_.next_check(), now + kReviewInterval);
  }

 private:
  // How long a close waits when no reported send depends on it.
  static constexpr Duration kCloseWait = std::chrono::seconds(5);
  // The linger polls, because no event says that the peer's host has acknowledged everything.
  static constexpr Duration kReviewInterval = std::chrono::milliseconds(50);

  WaitLimit limit_;
  WaitLimit close_limit_;
  bool will_close_;
  bool awaited_ = false;
};

}  // namespace dts::runtime
