#include "dts/worker/health_log.h"

#include <utility>

#include "base/log.h"

namespace dts::runtime {
namespace {

constexpr Duration kWarningDelay = std::chrono::milliseconds(600);
// A new connection's standbys get this long to connect.
constexpr Duration kFirstStandbyWait = std::chrono::seconds(3);

// Whether a cause that is present has lasted for `delay`. `at` holds the time between calls.
bool has_lasted(bool present, Duration delay, TimePoint now, TimePoint& at) {
  at = present ? std::min(at, now + delay) : kNever;
  if (now < at) return false;
  at = kNever;
  return true;
}

}  // namespace

bool HealthLog::review(const SessionParams& params, const core::Session& session,
                       const Protection& protection, TimePoint now) {
  bool changed = review_suspension(params.peer, session, now);
  if (session.active() != nullptr &&
      std::exchange(congested_, session.congested()) != session.congested()) {
    changed = true;
    log::write(congested_ ? log::Level::kWarning : log::Level::kInfo,
               params.peer.to_string() + ": " + params.paths[session.active()->index].name +
                   (congested_ ? " is congested" : " is congested no more"));
  }
  return review_protection(params, session, protection, now) || changed;
}

// The cause can change during a suspension, so each review checks it. A path can die just after the
// peer's host has answered, or while the peer is paused.
bool HealthLog::review_suspension(const Address& peer, const core::Session& session,
                                  TimePoint now) {
  const auto cause = session.suspended() ? std::optional(session.condition()) : std::nullopt;
  if (!cause && suspension_) {
    log::info("{}: resumed", peer.to_string());
    logged_paused_ = logged_unreachable_ = false;
  }
  // Only at info level, because a peer that is merely busy would fill the log with warnings.
  if (cause == Condition::kPausedPeer && !std::exchange(logged_paused_, true)) {
    log::info("{}: suspended: paused peer", peer.to_string());
  }
  if (has_lasted(cause == Condition::kUnreachable && !logged_unreachable_, kWarningDelay, now,
                 warn_unreachable_at_)) {
    log::warning("{}: suspended: unreachable", peer.to_string());
    logged_unreachable_ = true;
  }
  return std::exchange(suspension_, cause) != cause;
}

bool HealthLog::review_protection(const SessionParams& params, const core::Session& session,
                                  const Protection& protection, TimePoint now) {
  const bool settled = !session.suspended() && session.phase() == core::Session::Phase::kRunning &&
                       !session.closing() && !session.peer_closed();
  // A standby whose answer is late still counts, because it will soon either answer or be dropped.
  const bool has_standby = protection.has_standby(session);
  ever_had_standby_ |= has_standby;
  if (has_lasted(settled && !has_standby && !logged_unprotected_,
                 ever_had_standby_ ? kWarningDelay : kFirstStandbyWait, now,
                 warn_unprotected_at_)) {
    log::warning("{}: unprotected: {}", params.peer.to_string(),
                 protection.explain_unprotected(params, session));
    logged_unprotected_ = true;
  }
  if (!settled) return false;
  const bool holds = protection.is_protected(session);
  if (holds && std::exchange(logged_unprotected_, false)) {
    log::info("{}: protected", params.peer.to_string());
  }
  return std::exchange(protected_, holds) != holds;
}

}  // namespace dts::runtime
