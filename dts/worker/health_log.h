// Logs changes in a running connection's health.
#pragma once

#include <optional>

#include "dts/cm/paths.h"
#include "dts/cm/protection.h"
#include "dts/core/session.h"

namespace dts::runtime {

// Writes a line when a connection becomes suspended, congested or unprotected, and when it
// recovers. The connection owns it, and only the worker's thread calls it.
//
// A warning waits until its cause has lasted a moment. On a busy host, a late answer or links that
// close a little apart would otherwise be reported as failures.
class HealthLog {
 public:
  // Logs what has changed, and returns whether anything has.
  bool review(const SessionParams& params, const core::Session& session,
              const Protection& protection, TimePoint now);
  // When to review again, even if nothing happens.
  TimePoint next_review() const { return std::min(warn_unreachable_at_, warn_unprotected_at_); }

 private:
  bool review_suspension(const Address& peer, const core::Session& session, TimePoint now);
  bool review_protection(const SessionParams& params, const core::Session& session,
                         const Protection& protection, TimePoint now);

  std::optional<Condition> suspension_;  // While suspended: the cause, as last seen.
  bool logged_paused_ = false;
  bool logged_unreachable_ = false;
  bool congested_ = false;
  bool protected_ = false;
  bool ever_had_standby_ = false;
  bool logged_unprotected_ = false;
  TimePoint warn_unreachable_at_ = kNever;
  TimePoint warn_unprotected_at_ = kNever;
};

}  // namespace dts::runtime
