#include "policy/steering.h"

#include <algorithm>
#include <utility>

#include "policy/due.h"

namespace dts::policy {
namespace {

using namespace std::chrono_literals;

// A probation's probes. Every fourth is longer than any packet, to find a hop with a small MTU.
constexpr Duration kProbeInterval = 50ms;
constexpr std::size_t kFullProbeBytes = 16 << 10;
constexpr Duration kProbeLateMin = 100ms;
// After a relapse each probe has a twin on the active path. A pause of either host delays both, so
// a much smaller lag is the path's own.
constexpr Duration kProbeLagMin = 25ms;

constexpr Duration kReadingLife = 250ms;
constexpr Duration kGaugeTimeMax = 2s;
constexpr Duration kGaugeAgainMin = 250ms;
constexpr Duration kGaugeAgainMax = 2s;

// Congestion that comes back within this time is the same spell.
constexpr Duration kSpellMemory = 5min;
constexpr Duration kMildSpellMemory = 2s;
constexpr Duration kToleranceTime = 30s;
// After this many poor readings a path must be clearly better, or noise would let a crowd trickle
// back for minutes.
constexpr unsigned kPoorReadingsToSettle = 4;
constexpr double kSettledMargin = 0.6;
// An idle path answers more slowly than a busy one.
constexpr Duration kWakeUpTime = 1ms;

// A move must promise this much more goodput, and then deliver this much.
constexpr double kGainPromised = 2;
constexpr double kGainKept = 1.2;
// How much longer the active round trip must be, when delay is all that can be shown.
constexpr int kDelayContrast = 4;
// A wait for a CPU can explain anything less.
constexpr Duration kAddedDelayMin = 10ms;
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
    for (PathIndex better = 0; better < index; ++better)
      paths_[better].probation.on_left(hold_down_, now);
  } else if (cause == Cause::kSilence || cause == Cause::kError || cause == Cause::kCongestion) {
    Path& left = paths_[*active_];
    left.probation.on_left(hold_down_, now);
    if (cause == Cause::kCongestion) {
      left.congested_at = left.congestion.present();
      left.poor_readings = 0;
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

void Steering::judge_trial(TimePoint now, Advice& advice) {
  if (trial_->failed && paths_[trial_->from].up) {
    flee_hold_ = std::clamp(2 * flee_hold_, hold_down_.longest, 16 * hold_down_.longest);
    flee_again_at_ = now + std::chrono::duration_cast<Duration>(flee_hold_ * stretch_);
    move(trial_->from, Cause::kUndo, advice);
  } else if (due(trial_->until, now, advice.next)) {
    trial_.reset();
    advice.next = now;
  }
}

// The active path's round trip with no queue of this end's on it, if that explains a lesser fall.
std::optional<Duration> Steering::added_delay(TimePoint now, Advice& advice) {
  const Path& active = paths_[*active_];
  const Duration delay = active.congestion.present().delay;
  // A crowd that returns takes back its room, and overshoots a little. Neither is congestion.
  if (delay < (now < active.tolerant_until ? 3 : 1.2) * active.calm.delay) return std::nullopt;
  // A long spell fades into a lesser fall as it becomes usual. A whole crowd would then hush at
  // once, for a path that it has already found wanting.
  const auto is_hopeful = [](const Path& path) {
    return path.up && path.poor_readings < kPoorReadingsToSettle;
  };
  if (active.congestion.degraded() && sounding_.may_begin(now) &&
      std::ranges::any_of(std::span(paths_).subspan(*active_ + 1), is_hopeful)) {
    sounding_.begin(now, delay);
  }
  if (sounding_.under_way(now)) {
    advice.hush = true;
    due(sounding_.until(), now, advice.next);
    if (active.round_at == kNever) start_round(*active_, 0, now, advice);
  }
  const auto round_trip = sounding_.round_trip(now);
  return round_trip >= std::max(delay / 8, kAddedDelayMin) ? round_trip : std::nullopt;
}

// By Little's law the connection keeps goodput × delay bytes out. On the other path they would take
// a round trip, plus their time at this connection's share of the rate.
void Steering::flee(TimePoint now, Advice& advice) {
  const Duration added = congested() ? Duration() : added_delay(now, advice).value_or(Duration());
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
    const auto share = share_of(index, now, advice);
    // On a host that is short of CPU, this connection's own load would spoil the reading.
    if (sounded && path.gauge) {
      advice.hush = true;
      due(now + kProbeInterval, now, advice.next);
    }
    if (!share) return;
    const double delay_ratio = std::chrono::duration<double>(share->round_trip) / present.delay;
    const double rate_ratio = present.bytes_per_s * (path.commons->movers + 1) / share->bytes_per_s;
    // A busy host would delay the other path too.
    if (sounded ? added >= kDelayContrast * share->round_trip && rate_ratio < 1
                : (delay_ratio + rate_ratio) * kGainPromised <= 1) {
      paths_[*active_].foreign_delay =
          sounded ? std::min(1.0, std::chrono::duration<double>(added) / present.delay) : 1;
      return move(index, Cause::kCongestion, advice);
    }
    on_poor_reading(index, now);
  }
}

void Steering::fail_back(TimePoint now, Advice& advice) {
  for (PathIndex index = 0; index < *active_; ++index) {
    Path& path = paths_[index];
    if (advice.redial[index] || !proven(index, now, advice)) continue;
    if (!path.congested_at) return move(index, Cause::kFailback, advice);
    // An idle link passes probes however hard it is throttled.
    const auto share = share_of(index, now, advice);
    if (!share) continue;
    if (has_recovered(index, *share, now)) return move(index, Cause::kFailback, advice);
    on_poor_reading(index, now);
    advice.next = now;  // Its probes go on.
    if (path.poor_readings % 8 == 0) advice.redial.set(index);
  }
}

// Its queue must be what it used to be, or shorter than the one here. Otherwise the room on it is
// only what the leavers have made, and their return would drive others off. The rate is not divided
// among those who return, since they are few beside those whom it carried before.
bool Steering::has_recovered(PathIndex index, const Reading& share, TimePoint now) const {
  const Path& path = paths_[index];
  const Performance& before = path.congested_at.value();
  const double present = bytes_per_s(now);
  const double needed =
      std::min({kGainPromised * before.bytes_per_s,
                (before.bytes_per_s + path.calm.bytes_per_s) / 2, present != 0 ? present : 1e30});
  auto bearable = before.delay * path.foreign_delay / 2;
  if (present != 0) {
    bearable = std::min(bearable, 1.0 * std::max(path.calm.delay + kWakeUpTime, latest_.delay));
  }
  if (path.poor_readings >= kPoorReadingsToSettle) bearable *= kSettledMargin;
  bearable =
      std::max(bearable, std::min(1.1 * path.calm.delay, 0.8 * path.foreign_delay * before.delay));
  // Where the hosts' own turns make up the delay, both paths show it, it varies, and it caps the
  // gauged rate too.
  const bool host_bound = share.unsaturated && share.round_trip < 2 * kAddedDelayMin;
  if (host_bound && present != 0) {
    bearable =
        std::max(bearable, std::min(2.0 * latest_.delay, before.delay * path.foreign_delay / 2));
  }
  return share.round_trip <= bearable && (host_bound || share.bytes_per_s >= needed);
}

// Keeps a path's probes going until it has served its probation.
bool Steering::proven(PathIndex index, TimePoint now, Advice& advice) {
  Path& path = paths_[index];
  if (!path.up) return false;
  if (path.gauge) return true;
  if (path.round_at != kNever) return false;
  if (path.probation.served(stretch_, now)) {
    if (!path.congested_at || wish_.kind != Wish::Kind::kAuto || now >= path.gauge_again_at)
      return true;
  }
  if (due(path.next_round_at, now, advice.next)) {
    path.next_round_at = now + std::min(kProbeInterval, hold_down_.first / 4);
    start_round(index, path.rounds++ % 4 == 0 ? kFullProbeBytes : 0, now, advice);
    if (path.probation.relapsed(hold_down_) && paths_[*active_].round_at == kNever) {
      start_round(*active_, 0, now, advice);
    }
  }
  return false;
}

// A path's reading, once there is a fresh one with room for this connection. Only a few move on
// each reading, so that the next one shows what they did.
std::optional<Reading> Steering::share_of(PathIndex index, TimePoint now, Advice& advice) {
  Path& path = paths_[index];
  Commons& commons = *path.commons;
  if (now < commons.read_at + kReadingLife) {
    stop_gauging(path);
    if (commons.movers > commons.members / 16) {
      due(commons.read_at + kReadingLife, now, advice.next);
      return std::nullopt;
    }
    return commons.reading;
  }
  if (path.round_at != kNever) return std::nullopt;
  if (path.gauge && now >= commons.gauging_until) {
    // Too slow to measure. To start again at once would keep it full of filler.
    stop_gauging(path);
    return Reading{kGaugeTimeMax, 1};
  }
  if (!path.gauge) {
    if (now < commons.gauging_until) {
      due(now + kProbeInterval, now, advice.next);
      return std::nullopt;
    }
    commons.gauging_until = now + kGaugeTimeMax;
    path.gauge.emplace();
  }
  start_round(index, path.gauge->round_bytes(), now, advice);
  return std::nullopt;
}

void Steering::on_poor_reading(PathIndex index, TimePoint now) {
  Path& path = paths_[index];
  const Duration wait =
      std::min(kGaugeAgainMin * (1 << std::min(path.poor_readings++, 8U)), kGaugeAgainMax);
  path.gauge_again_at = now + std::chrono::duration_cast<Duration>(wait * stretch_);
}

void Steering::start_round(PathIndex index, std::size_t bytes, TimePoint now, Advice& advice) {
  paths_[index].round_at = now;
  advice.rounds.push_back({index, bytes});
}

void Steering::stop_gauging(Path& path) {
  if (!path.gauge) return;
  path.gauge.reset();
  path.commons->gauging_until = {};
}

void Steering::move(PathIndex to, Cause cause, Advice& advice) {
  ++paths_[to].commons->movers;
  paths_[to].poor_readings = 0;
  advice.move = {to, cause};
}

}  // namespace dts::policy
