// When steering leaves a congested path, and whether that helped.
#include <algorithm>

#include "policy/due.h"
#include "policy/selector/path_selector.h"
#include "policy/selector/steering_limits.h"

namespace dts::policy {
namespace {

using namespace std::chrono_literals;

// How much longer the active round trip must be, when delay is all that can be shown.
constexpr int kDelayContrast = 4;

}  // namespace

void PathSelector::judge_trial(TimePoint now, SelectorActions& actions) {
  if (move_check_->failed && paths_[move_check_->from].up) {
    flee_hold_ = std::clamp(2 * flee_hold_, hold_down_.longest, 16 * hold_down_.longest);
    flee_again_at_ = now + std::chrono::duration_cast<Duration>(flee_hold_ * stretch_);
    move(move_check_->from, Cause::kUndo, actions);
  } else if (due(move_check_->until, now, actions.next)) {
    move_check_.reset();
    actions.next = now;
  }
}

// The active path's round trip with no queue of this end's on it, if that explains a lesser fall.
std::optional<Duration> PathSelector::added_delay(TimePoint now, SelectorActions& actions) {
  const Path& active = paths_[*active_];
  const Duration delay = active.congestion.present().delay;
  // A crowd that returns takes back its room, and overshoots a little. Neither is congestion.
  if (delay < (now < active.tolerant_until ? 3 : 1.2) * active.calm.delay) return std::nullopt;
  // A long spell fades into a lesser fall as it becomes usual. A whole crowd would then hush at
  // once, for a path that it has already found wanting.
  const auto is_hopeful = [](const Path& path) {
    return path.up && path.poor_readings < kPoorReadingsToSettle;
  };
  if (active.congestion.degraded() && base_rtt_probe_.may_begin(now) &&
      std::ranges::any_of(std::span(paths_).subspan(*active_ + 1), is_hopeful)) {
    base_rtt_probe_.begin(now, delay);
  }
  if (base_rtt_probe_.under_way(now)) {
    actions.pause = true;
    due(base_rtt_probe_.until(), now, actions.next);
    if (active.round_at == kNever) start_round(*active_, 0, now, actions);
  }
  const auto round_trip = base_rtt_probe_.round_trip(now);
  return round_trip >= std::max(delay / 8, kAddedDelayMin) ? round_trip : std::nullopt;
}

// By Little's law the connection keeps goodput × delay bytes out. On the other path they would take
// a round trip, plus their time at this connection's share of the rate.
void PathSelector::leave_congested(TimePoint now, SelectorActions& actions) {
  const Duration added = congested() ? Duration() : added_delay(now, actions).value_or(Duration());
  const bool sounded = added != Duration();
  const Performance present = paths_[*active_].congestion.present();
  // While goodput is still falling, `present` flatters it, and the move would be judged by that.
  if (!congested() && (!sounded || 2 * latest_.bytes_per_s < present.bytes_per_s)) {
    for (Path& path : std::span(paths_).subspan(*active_ + 1)) {
      stop_gauging(path);
      if (now >= paths_[*active_].spell_until) path.poor_readings = 0;
    }
    return;
  }
  for (PathIndex index = 0; index < paths_.size(); ++index) {
    const Path& path = paths_[index];
    // Better paths are fail_back()'s business.
    if (index <= *active_ || !path.up || now < path.gauge_again_at) continue;
    const auto share = share_of(index, now, actions);
    // On a host that is short of CPU, this connection's own load would spoil the reading.
    if (sounded && path.gauge) {
      actions.pause = true;
      due(now + kProbeInterval, now, actions.next);
    }
    if (!share) return;
    const double delay_ratio = std::chrono::duration<double>(share->round_trip) / present.delay;
    const double rate_ratio = present.bytes_per_s * (path.shared->movers + 1) / share->bytes_per_s;
    // A busy host would delay the other path too.
    if (sounded ? added >= kDelayContrast * share->round_trip && rate_ratio < 1
                : (delay_ratio + rate_ratio) * kGainPromised <= 1) {
      paths_[*active_].foreign_delay =
          sounded ? std::min(1.0, std::chrono::duration<double>(added) / present.delay) : 1;
      return move(index, Cause::kCongestion, actions);
    }
    on_poor_reading(index, now);
  }
}

}  // namespace dts::policy
