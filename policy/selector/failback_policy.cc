#include "policy/selector/failback_policy.h"

#include <algorithm>

#include "policy/deadline.h"

namespace dts::policy {
namespace {

using namespace std::chrono_literals;

// Every fourth hold-down probe is longer than any packet, to find a hop with a small MTU.
constexpr std::size_t kFullProbeBytes = 16 << 10;
// A probe restarts the hold-down if it takes this long, and far longer than usual.
constexpr Duration kProbeLateMin = 100ms;
// On a path that has flapped, each probe is paired with one on the active path. A pause of either
// host delays both, so even this small a lag between the two answers is the path's fault.
constexpr Duration kProbeLagMin = 25ms;

// The hold-down probes alone carry this rate, so a lighter load needs no bandwidth sample.
constexpr double kProbeBytesPerSecond = 64 << 10;
// A path that was left as dead must measure at least this fraction of the connection's load. The
// margin is wide, since filler is slower than one-sided transfers and competes with the load.
constexpr double kRateMargin = 0.25;
// The acceptable delay shrinks by this factor once a path has measured poorly several times.
// Otherwise noise in the samples would let connections trickle back for minutes.
constexpr double kPoorPathDelayMargin = 0.6;
// An idle path answers more slowly than a busy one, by up to this much.
constexpr Duration kWakeUpTime = 1ms;
// After this many poor samples the path is redialled, in the hope of a better ECMP route.
constexpr unsigned kPoorSamplesPerRedial = 8;

// After poor samples for this many times `hold_down_max`, the connection tries the path anyway. It
// waits much longer while the samples are too poor for a shortage of CPU to explain.
constexpr int kHoldDownsBeforeReturn = 2;
constexpr int kHoldDownsBeforeVeryPoorReturn = 32;
// Each such return makes the next wait four times as long, up to this many times.
constexpr unsigned kReturnBackoffsMax = 3;

}  // namespace

void FailbackPolicy::on_up(PathIndex index) {
  paths_[index].probes_sent = 0;
  paths_[index].probe_times = {};
}

void FailbackPolicy::on_left(PathIndex index, TimePoint now) {
  paths_[index].hold_down.on_left(hold_down_, now);
  paths_[index].rate_unverified = true;
}

void FailbackPolicy::on_entered(PathIndex index, TimePoint now) {
  PathState& entered = paths_[index];
  entered.rate_unverified = false;
  entered.poor_since = kNever;
  entered.hold_down.on_entered(now);
  for (PathState& path : paths_) path.hold_down.restart();
}

void FailbackPolicy::on_round(PathIndex index, bool is_active, Duration elapsed, TimePoint now) {
  if (is_active) {
    active_answered_at_ = now;
    return;
  }
  // A transport hides a short outage by retransmitting, so only the probe's delay reveals it.
  PathState& path = paths_[index];
  const Duration usual_max = 4 * path.probe_times.median();
  const Duration lag = now - active_answered_at_;
  const bool lagged = path.hold_down.has_flapped(hold_down_) && lag <= elapsed &&
                      lag > std::max(kProbeLagMin, usual_max);
  if (lagged || elapsed > std::max(kProbeLateMin, usual_max)) path.hold_down.restart();
  path.probe_times.add(elapsed);
  path.hold_down.on_good_probe(now);
}

std::optional<SelectorActions::Move> FailbackPolicy::propose(const SelectorTick& tick) {
  for (PathIndex index = 0; index < tick.active; ++index) {
    if (tick.actions.redial[index]) continue;
    // After a poor sample, the hold-down probes go on until the next measurement may begin.
    const TimePoint not_before =
        paths_[index].rate_unverified ? tick.prober.measure_again_at(index) : TimePoint();
    if (run_hold_down(index, not_before, tick) && passes_rate_test(index, tick)) {
      return SelectorActions::Move{index, Cause::kFailback};
    }
  }
  return std::nullopt;
}

// Returns whether the path has completed its hold-down and `not_before` has come. Until then, it
// sends a probe whenever one is due.
bool FailbackPolicy::run_hold_down(PathIndex index, TimePoint not_before,
                                   const SelectorTick& tick) {
  PathState& path = paths_[index];
  PathProber& prober = tick.prober;
  if (!prober.is_up(index)) return false;
  if (prober.is_measuring(index)) return true;  // A measurement begins only after the hold-down.
  if (prober.has_round_out(index)) return false;
  if (path.hold_down.is_complete(jitter_, tick.now) && tick.now >= not_before) return true;
  if (is_due(path.next_probe_at, tick.now, tick.actions.next)) {
    path.next_probe_at = tick.now + std::min(kProbeInterval, hold_down_.first / 4);
    const bool full_size = path.probes_sent++ % 4 == 0;
    tick.actions.full_size[index] = full_size;
    prober.start_round(index, full_size ? kFullProbeBytes : 0, tick.now, tick.actions);
    if (path.hold_down.has_flapped(hold_down_) && !prober.has_round_out(tick.active)) {
      prober.start_round(tick.active, 0, tick.now, tick.actions);
    }
  }
  return false;
}

// An idle path passes the hold-down however hard it is throttled, so its bandwidth is measured too.
bool FailbackPolicy::passes_rate_test(PathIndex index, const SelectorTick& tick) {
  PathState& path = paths_[index];
  PathProber& prober = tick.prober;
  const bool was_congested = tick.traffic.history(index).when_left.has_value();
  if (!was_congested && rate_needed(index, tick) < kProbeBytesPerSecond) {
    prober.stop_measuring(index);
    return true;
  }
  // The connections that left a dead path all fitted on it before, so they may all return at once.
  const auto movers =
      path.rate_unverified && !was_congested ? PathProber::Movers::kAll : PathProber::Movers::kFew;
  const auto sample = prober.measure_bandwidth(index, movers, tick.now, tick.actions);
  if (!sample) return false;
  if (has_recovered(index, *sample, tick)) {
    path.forced_returns = 0;
    return true;
  }
  path.poor_since = std::min(path.poor_since, tick.now);
  if (is_return_overdue(index, *sample, tick)) {
    // If the path really is slow, CongestionPolicy will take the connection off it again.
    ++path.forced_returns;
    tick.traffic.expect_latest_on(index);
    return true;
  }
  prober.on_poor_sample(index, tick.now);
  tick.actions.next = tick.now;  // To resume the hold-down probes.
  if (prober.poor_samples(index) % kPoorSamplesPerRedial == 0) tick.actions.redial.set(index);
  return false;
}

// The lowest rate at which a path is worth returning to.
double FailbackPolicy::rate_needed(PathIndex index, const SelectorTick& tick) const {
  const TrafficHistory& history = tick.traffic.history(index);
  const double present = tick.traffic.bytes_per_s(tick.now);
  if (const auto& when_left = history.when_left) {
    const double improved = std::min(kPromisedGainMin * when_left->bytes_per_s,
                                     (when_left->bytes_per_s + history.baseline.bytes_per_s) / 2);
    return present != 0 ? std::min(improved, present) : improved;
  }
  if (!paths_[index].rate_unverified) return 0;
  // The path may always have been slower than the fallback, or the load may have grown since.
  const double usual = history.congestion.usual().bytes_per_s;
  if (present == 0 || usual == 0) return kRateMargin * std::max(present, usual);
  return kRateMargin * std::clamp(usual, present / 4, present);
}

// After congestion, the path's delay must be back at its baseline, or below the active path's.
// Otherwise its spare capacity is only what the departed connections freed, and their return would
// drive others off. The measured rate is not divided among the connections that return, because
// they are few compared with the number that the path used to carry.
bool FailbackPolicy::has_recovered(PathIndex index, const BandwidthSample& sample,
                                   const SelectorTick& tick) const {
  const TrafficHistory& history = tick.traffic.history(index);
  const bool fast_enough = sample.bytes_per_s >= rate_needed(index, tick);
  if (!history.when_left) return sample.unsaturated || fast_enough;

  const bool loaded = tick.traffic.bytes_per_s(tick.now) != 0;
  const Duration active_delay = tick.traffic.latest().delay;
  const Duration baseline = history.baseline.delay;
  const Duration congested_delay = history.when_left->delay;
  const auto half_external_delay = congested_delay * history.external_delay_fraction / 2;

  auto delay_max = half_external_delay;
  if (loaded) delay_max = std::min(delay_max, 1.0 * std::max(baseline + kWakeUpTime, active_delay));
  if (tick.prober.is_persistently_poor(index)) delay_max *= kPoorPathDelayMargin;
  // A delay near the baseline always passes, provided that it is clearly below the congested one.
  delay_max = std::max(
      delay_max, std::min(1.1 * baseline, 0.8 * history.external_delay_fraction * congested_delay));
  // A short delay with no queue is mostly the hosts' scheduling. That affects both paths, varies
  // from sample to sample, and also limits the measured rate, so both tests are relaxed.
  const bool host_bound = sample.unsaturated && sample.round_trip < 2 * kNetworkDelayMin;
  if (host_bound && loaded) {
    delay_max = std::max(delay_max, std::min(2.0 * active_delay, half_external_delay));
  }
  return sample.round_trip <= delay_max && (host_bound || fast_enough);
}

// On a host that is short of CPU, a healthy path can measure slow for ever. Only real traffic can
// show that it is healthy, so the connection eventually returns in spite of the samples.
bool FailbackPolicy::is_return_overdue(PathIndex index, const BandwidthSample& sample,
                                       const SelectorTick& tick) const {
  const PathState& path = paths_[index];
  const bool was_congested = tick.traffic.history(index).when_left.has_value();
  const bool very_poor =
      sample.bytes_per_s < rate_needed(index, tick) * (was_congested ? 1 : 0.25) ||
      (was_congested && sample.round_trip > 4 * (tick.traffic.latest().delay + kWakeUpTime));
  const int hold_downs = very_poor ? kHoldDownsBeforeVeryPoorReturn : kHoldDownsBeforeReturn;
  const Duration wait = std::max(hold_down_.first, hold_down_.longest) *
                        (hold_downs << 2 * std::min(path.forced_returns, kReturnBackoffsMax));
  return tick.now - path.poor_since >= wait * jitter_;
}

}  // namespace dts::policy
