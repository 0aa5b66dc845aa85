// The log's lines on how a running connection is doing.
#pragma once

#include <optional>

#include "dts/cm/paths.h"
#include "dts/cm/protection.h"
#include "dts/core/session.h"

namespace dts::runtime {

// A warning waits until its cause has lasted a moment. On a busy host, answers that are merely late
// and links that close a little apart look the same at first.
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
