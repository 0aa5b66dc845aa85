// What steering learns from a connection, and which of its parts decides.
#include "policy/selector/path_selector.h"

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

PathSelector::PathSelector(const HoldDown& hold_down, std::span<SharedPathState* const> shared,
                           std::uint64_t seed)
    : hold_down_(hold_down),
      stretch_(1 + static_cast<double>(seed % 1024) / 8192),
      paths_(shared.size()) {
  for (PathIndex index = 0; index < paths_.size(); ++index) paths_[index].shared = shared[index];
}

void PathSelector::on_up(PathIndex index) {
  Path& path = paths_[index];
  path.up = true;
  path.rounds = 0;
  path.round_times = {};
  stale_.reset(index);
}

void PathSelector::on_down(PathIndex index) {
  Path& path = paths_[index];
  path.up = false;
  path.round_at = kNever;
  path.hold_down_timer.restart();
  stop_gauging(path);
}

void PathSelector::on_running(PathIndex index, Cause cause, TimePoint now) {
  if (cause != Cause::kCongestion) move_check_.reset();
  if (!active_) {
    for (Path& better : std::span(paths_).first(index)) {
      better.hold_down_timer.on_left(hold_down_, now);
      better.rate_in_doubt = true;
    }
  } else if (cause == Cause::kSilence || cause == Cause::kError || cause == Cause::kCongestion) {
    Path& left = paths_[*active_];
    left.hold_down_timer.on_left(hold_down_, now);
    left.rate_in_doubt = true;
    left.poor_readings = 0;
    if (cause == Cause::kCongestion) {
      left.congested_at = left.congestion.present();
      stale_.set(*active_, left.up);
      move_check_ = MoveCheck{*active_, left.congested_at->bytes_per_s, now + kTrialTimeMax};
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
  entered.hold_down_timer.on_entered(now);
  stale_.reset(index);
  for (Path& path : paths_) {
    stop_gauging(path);
    path.hold_down_timer.restart();
  }
  goodput_.restart();
  base_rtt_probe_ = {};
}

void PathSelector::on_round(PathIndex index, TimePoint now, Duration tail) {
  Path& path = paths_[index];
  if (path.round_at == kNever) return;
  const Duration elapsed = now - std::exchange(path.round_at, kNever);
  if (active_ == index) {
    active_answered_at_ = now;
    base_rtt_probe_.on_round(elapsed);
  } else if (!path.gauge) {
    // A path hides a short outage by retransmitting, so only the delay shows it.
    const Duration usual_max = 4 * path.round_times.median();
    const Duration lag = now - active_answered_at_;
    const bool lagged = path.hold_down_timer.relapsed(hold_down_) && lag <= elapsed &&
                        lag > std::max(kProbeLagMin, usual_max);
    if (lagged || elapsed > std::max(kProbeLateMin, usual_max)) path.hold_down_timer.restart();
    path.round_times.add(elapsed);
    path.hold_down_timer.on_good_probe(now);
  } else if (const auto reading = path.gauge->on_round(elapsed, tail)) {
    stop_gauging(path);
    path.shared->reading = *reading;
    path.shared->read_at = now;
    path.shared->movers = 0;
  }
}

double PathSelector::bytes_per_s(TimePoint now) const {
  return now - latest_at_ < 10 * GoodputSampler::kLength ? latest_.bytes_per_s : 0;
}

SelectorActions PathSelector::tick(TimePoint now, const Sample& sample) {
  SelectorActions actions;
  if (!active_) return actions;
  if (const auto window = goodput_.add(now, sample)) add_window(*window, now);
  if (!sample.busy && bytes_per_s(now) == 0) paths_[*active_].congestion.forget_streak();

  if (preference_.kind != PathPreference::Kind::kAuto) {
    move_check_.reset();
    follow_preference(now, actions);
  } else if (move_check_) {
    judge_trial(now, actions);
  } else {
    actions.redial = std::exchange(stale_, {});
    if (now >= flee_again_at_) leave_congested(now, actions);
    if (actions.pause) goodput_.restart();
    if (!actions.move) fail_back(now, actions);
  }
  return actions;
}

void PathSelector::add_window(const GoodputSampler::Window& window, TimePoint now) {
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
  if (!move_check_ || move_check_->failed || ++move_check_->windows == 1)
    return;  // The first holds the replay.
  move_check_->bytes_per_s_after += latest_.bytes_per_s / (kTrialWindows - 1);
  if (move_check_->windows < kTrialWindows) return;
  if (move_check_->bytes_per_s_after >= kGainKept * move_check_->bytes_per_s_before) {
    flee_hold_ = {};
    move_check_.reset();
  } else {
    move_check_->failed = true;
  }
}

void PathSelector::follow_preference(TimePoint now, SelectorActions& actions) {
  for (Path& path : paths_) stop_gauging(path);  // It would pass for a proof.
  const PathIndex wanted = preference_.path;
  if (preference_.kind == PathPreference::Kind::kStay || wanted >= paths_.size() ||
      wanted == *active_)
    return;
  if (proven(wanted, now, actions)) {
    move(wanted,
         preference_.kind == PathPreference::Kind::kPin        ? Cause::kPinned
         : preference_.kind == PathPreference::Kind::kOperator ? Cause::kOperator
                                                               : Cause::kPolicy,
         actions);
  }
}

void PathSelector::start_round(PathIndex index, std::size_t bytes, TimePoint now,
                               SelectorActions& actions) {
  paths_[index].round_at = now;
  actions.rounds[index] = bytes;
}

void PathSelector::move(PathIndex to, Cause cause, SelectorActions& actions) {
  ++paths_[to].shared->movers;
  paths_[to].poor_readings = 0;
  actions.move = {to, cause};
}

}  // namespace dts::policy
