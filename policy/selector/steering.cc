// What steering learns from a connection, and which of its parts decides.
#include "policy/selector/steering.h"

#include <algorithm>
#include <utility>

namespace dts::policy {
namespace {

using namespace std::chrono_literals;

constexpr Duration kProbeLateMin = 100ms;
// After a relapse each probe has a twin on the active path. A pause of either host delays both, so
// a much smaller lag is the path's own.
constexpr Duration kProbeLagMin = 25ms;

// Congestion that comes back within this time is the same spell.
constexpr Duration kSpellMemory = 5min;
constexpr Duration kMildSpellMemory = 2s;
constexpr Duration kToleranceTime = 30s;

// A move away from congestion must deliver this much more goodput.
constexpr double kGainKept = 1.2;
constexpr unsigned kTrialWindows = 6;
constexpr Duration kTrialTimeMax = 5s;

}  // namespace

Steering::Steering(const HoldDown& hold_down, std::span<Commons* const> commons, std::uint64_t seed)
    : hold_down_(hold_down),
      stretch_(1 + static_cast<double>(seed % 1024) / 8192),
      paths_(commons.size()) {
  for (PathIndex index = 0; index < paths_.size(); ++index) paths_[index].commons = commons[index];
}

void Steering::on_up(PathIndex index) {
  Path& path = paths_[index];
  path.up = true;
  path.rounds = 0;
  path.round_times = {};
  stale_.reset(index);
}

void Steering::on_down(PathIndex index) {
  Path& path = paths_[index];
  path.up = false;
  path.round_at = kNever;
  path.probation.restart();
  stop_gauging(path);
}

void Steering::on_running(PathIndex index, Cause cause, TimePoint now) {
  if (cause != Cause::kCongestion) trial_.reset();
  if (!active_) {
    for (Path& better : std::span(paths_).first(index)) {
      better.probation.on_left(hold_down_, now);
      better.rate_in_doubt = true;
    }
  } else if (cause == Cause::kSilence || cause == Cause::kError || cause == Cause::kCongestion) {
    Path& left = paths_[*active_];
    left.probation.on_left(hold_down_, now);
    left.rate_in_doubt = true;
    left.poor_readings = 0;
    if (cause == Cause::kCongestion) {
      left.congested_at = left.congestion.present();
      stale_.set(*active_, left.up);
      trial_ = Trial{*active_, left.congested_at->bytes_per_s, now + kTrialTimeMax};
    }
  }
  active_ = index;
  Path& entered = paths_[index];
  if (std::exchange(entered.congested_at, std::nullopt)) {
    entered.tolerant_until = now + kToleranceTime;
    entered.spell_until = std::max(entered.spell_until, entered.tolerant_until);
  }
  entered.rate_in_doubt = false;
  entered.poor_since = kNever;
  entered.congestion.forget_streak();
  entered.probation.on_entered(now);
  stale_.reset(index);
  for (Path& path : paths_) {
    stop_gauging(path);
    path.probation.restart();
  }
  windows_.restart();
  sounding_ = {};
}

void Steering::on_round(PathIndex index, TimePoint now, Duration tail) {
  Path& path = paths_[index];
  if (path.round_at == kNever) return;
  const Duration elapsed = now - std::exchange(path.round_at, kNever);
  if (active_ == index) {
    active_answered_at_ = now;
    sounding_.on_round(elapsed);
  } else if (!path.gauge) {
    // A path hides a short outage by retransmitting, so only the delay shows it.
    const Duration usual_max = 4 * path.round_times.median();
    const Duration lag = now - active_answered_at_;
    const bool lagged = path.probation.relapsed(hold_down_) && lag <= elapsed &&
                        lag > std::max(kProbeLagMin, usual_max);
    if (lagged || elapsed > std::max(kProbeLateMin, usual_max)) path.probation.restart();
    path.round_times.add(elapsed);
    path.probation.on_good_probe(now);
  } else if (const auto reading = path.gauge->on_round(elapsed, tail)) {
    stop_gauging(path);
    path.commons->reading = *reading;
    path.commons->read_at = now;
    path.commons->movers = 0;
  }
}

double Steering::bytes_per_s(TimePoint now) const {
  return now - latest_at_ < 10 * Windows::kLength ? latest_.bytes_per_s : 0;
}

Advice Steering::tick(TimePoint now, const Sample& sample) {
  Advice advice;
  if (!active_) return advice;
  if (const auto window = windows_.add(now, sample)) add_window(*window, now);
  if (!sample.busy && bytes_per_s(now) == 0) paths_[*active_].congestion.forget_streak();

  if (wish_.kind != Wish::Kind::kAuto) {
    trial_.reset();
    follow_wish(now, advice);
  } else if (trial_) {
    judge_trial(now, advice);
  } else {
    advice.redial = std::exchange(stale_, {});
    if (now >= flee_again_at_) flee(now, advice);
    if (advice.hush) windows_.restart();
    if (!advice.move) fail_back(now, advice);
  }
  return advice;
}

void Steering::add_window(const Windows::Window& window, TimePoint now) {
  latest_ = window.performance;
  latest_at_ = now;
  Path& path = paths_[*active_];
  path.congestion.add(window);
  path.usual_delays.add(path.congestion.usual().delay);
  if (path.congestion.degraded()) {
    // The first bad windows have already raised the usual delay.
    if (now >= path.spell_until)
      path.calm = {path.congestion.usual().bytes_per_s, path.usual_delays.least()};
    path.spell_until =
        std::max(path.spell_until, now + (congested() ? kSpellMemory : kMildSpellMemory));
  }
  if (!trial_ || trial_->failed || ++trial_->windows == 1) return;  // The first holds the replay.
  trial_->bytes_per_s_after += latest_.bytes_per_s / (kTrialWindows - 1);
  if (trial_->windows < kTrialWindows) return;
  if (trial_->bytes_per_s_after >= kGainKept * trial_->bytes_per_s_before) {
    flee_hold_ = {};
    trial_.reset();
  } else {
    trial_->failed = true;
  }
}

void Steering::follow_wish(TimePoint now, Advice& advice) {
  for (Path& path : paths_) stop_gauging(path);  // It would pass for a proof.
  const PathIndex wanted = wish_.path;
  if (wish_.kind == Wish::Kind::kStay || wanted >= paths_.size() || wanted == *active_) return;
  if (proven(wanted, now, advice)) {
    move(wanted,
         wish_.kind == Wish::Kind::kPin        ? Cause::kPinned
         : wish_.kind == Wish::Kind::kOperator ? Cause::kOperator
                                               : Cause::kPolicy,
         advice);
  }
}

void Steering::start_round(PathIndex index, std::size_t bytes, TimePoint now, Advice& advice) {
  paths_[index].round_at = now;
  advice.rounds[index] = bytes;
}

void Steering::move(PathIndex to, Cause cause, Advice& advice) {
  ++paths_[to].commons->movers;
  paths_[to].poor_readings = 0;
  advice.move = {to, cause};
}

}  // namespace dts::policy
