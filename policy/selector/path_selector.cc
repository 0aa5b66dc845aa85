#include "policy/selector/path_selector.h"

namespace dts::policy {
namespace {

// A factor from 1 to 1.125.
double jitter_from(std::uint64_t seed) { return 1 + static_cast<double>(seed % 1024) / 8192; }

Cause cause_of(PathPreference::Kind kind) {
  if (kind == PathPreference::Kind::kPin) return Cause::kPinned;
  return kind == PathPreference::Kind::kOperator ? Cause::kOperator : Cause::kPolicy;
}

}  // namespace

PathSelector::PathSelector(const HoldDown& hold_down, std::span<SharedPathState* const> shared,
                           std::uint64_t seed, bool leaves_congestion)
    : leaves_congestion_(leaves_congestion),
      traffic_(shared.size()),
      prober_(shared, jitter_from(seed)),
      congestion_(hold_down.longest, jitter_from(seed), seed),
      failback_(hold_down, shared.size(), jitter_from(seed)) {}

void PathSelector::on_up(PathIndex path) {
  prober_.on_up(path);
  congestion_.on_up(path);
  failback_.on_up(path);
}

void PathSelector::on_down(PathIndex path) {
  prober_.on_down(path);
  failback_.on_down(path);
}

void PathSelector::on_running(PathIndex path, Cause cause, TimePoint now) {
  if (!active_) {
    // The more preferred paths did not come up in time, so they are treated as having failed.
    for (PathIndex skipped = 0; skipped < path; ++skipped) {
      if (!prober_.drained()[skipped]) failback_.on_left(skipped, now);
    }
  } else if (cause == Cause::kSilence || cause == Cause::kError || cause == Cause::kCongestion) {
    const PathIndex left = *active_;
    failback_.on_left(left, now);
    prober_.forget_poor_samples(left);
    if (cause == Cause::kCongestion) {
      traffic_.on_left_congested(left);
      congestion_.on_left(left, prober_.is_up(left), traffic_.history(left).when_left->bytes_per_s,
                          now);
    }
  }
  active_ = path;
  traffic_.on_entered(path, now);
  prober_.on_path_changed();
  congestion_.on_entered(path, cause);
  failback_.on_entered(path, now);
}

void PathSelector::on_round(PathIndex path, TimePoint now, Duration tail) {
  const bool is_active = active_ == path;
  if (const auto elapsed = prober_.on_round(path, is_active, now, tail)) {
    failback_.on_round(path, is_active, *elapsed, now);
  }
}

SelectorActions PathSelector::tick(TimePoint now, const Sample& sample) {
  SelectorActions actions;
  if (!active_) return actions;
  if (traffic_.add(*active_, now, sample)) congestion_.on_window(traffic_.latest().bytes_per_s);
  actions.move = choose_move({now, *active_, prober_, traffic_, actions});
  if (actions.move) prober_.on_move(actions.move->to);
  if (actions.pause) traffic_.discard_window();
  return actions;
}

std::optional<SelectorActions::Move> PathSelector::choose_move(const SelectorTick& tick) {
  if (!plans_) return std::nullopt;
  if (prober_.drained()[tick.active]) return leave_drained(tick);
  if (preference_.kind != PathPreference::Kind::kAuto) return follow_preference(tick);
  if (congestion_.is_checking_move()) return congestion_.check_move(tick);
  tick.actions.redial = congestion_.take_redials();
  if (const auto move = leaves_congestion_ ? congestion_.propose(tick) : std::nullopt) return move;
  return failback_.propose(tick);
}

std::optional<SelectorActions::Move> PathSelector::follow_preference(const SelectorTick& tick) {
  congestion_.cancel_move_check();
  // FailbackPolicy would take a measurement in progress to mean that the hold-down is complete.
  prober_.stop_all_measuring();
  const PathIndex wanted = preference_.path;
  if (preference_.kind == PathPreference::Kind::kStay || wanted >= prober_.path_count() ||
      wanted == tick.active || !failback_.passes_hold_down(wanted, tick)) {
    return std::nullopt;
  }
  return SelectorActions::Move{wanted, cause_of(preference_.kind)};
}

// The first path to pass its hold-down takes the traffic, and a better one may take it over later.
std::optional<SelectorActions::Move> PathSelector::leave_drained(const SelectorTick& tick) {
  congestion_.cancel_move_check();
  prober_.stop_all_measuring();
  for (PathIndex index = 0; index < prober_.path_count(); ++index) {
    if (failback_.passes_hold_down(index, tick)) return SelectorActions::Move{index, Cause::kDrain};
  }
  return std::nullopt;
}

void PathSelector::set_drained(PathSet paths) {
  for (PathIndex path = 0; path < prober_.path_count(); ++path) {
    if (!paths[path]) continue;
    prober_.stop_measuring(path);
    failback_.on_down(path);
  }
  prober_.set_drained(paths);
}

}  // namespace dts::policy
