#include "policy/selector/path_prober.h"

#include <algorithm>
#include <utility>

#include "policy/deadline.h"

namespace dts::policy {
namespace {

using namespace std::chrono_literals;

constexpr Duration kSampleLifetime = 250ms;
constexpr Duration kMeasureTimeMax = 2s;
constexpr Duration kMeasureBackoffMin = 250ms;
constexpr Duration kMeasureBackoffMax = 2s;
// With Movers::kFew, one member may move on a sample, and one more for every so many members.
constexpr std::uint32_t kMembersPerMover = 16;

}  // namespace

PathProber::PathProber(std::span<SharedPathState* const> shared, double jitter)
    : jitter_(jitter), paths_(shared.size()) {
  for (PathIndex index = 0; index < paths_.size(); ++index) paths_[index].shared = shared[index];
}

void PathProber::on_down(PathIndex index) {
  paths_[index].up = false;
  paths_[index].round_at = kNever;
  stop_measuring(index);
}

void PathProber::on_move(PathIndex index) {
  ++paths_[index].shared->movers;
  forget_poor_samples(index);
}

void PathProber::on_path_changed() {
  stop_all_measuring();
  base_rtt_probe_ = {};
}

void PathProber::start_round(PathIndex index, std::size_t bytes, TimePoint now,
                             SelectorActions& actions) {
  paths_[index].round_at = now;
  actions.rounds[index] = bytes;
}

std::optional<Duration> PathProber::on_round(PathIndex index, bool is_active, TimePoint now,
                                             Duration tail) {
  if (!has_round_out(index)) return std::nullopt;
  PathState& path = paths_[index];
  const Duration elapsed = now - std::exchange(path.round_at, kNever);
  if (is_active) base_rtt_probe_.on_round(elapsed);
  if (is_active || !path.bandwidth_probe) return elapsed;
  if (const auto sample = path.bandwidth_probe->on_round(elapsed, tail)) {
    stop_measuring(index);
    path.shared->reading = *sample;
    path.shared->read_at = now;
    path.shared->movers = 0;
  }
  return std::nullopt;
}

std::optional<BandwidthSample> PathProber::measure_bandwidth(PathIndex index, Movers movers,
                                                             TimePoint now,
                                                             SelectorActions& actions) {
  PathState& path = paths_[index];
  SharedPathState& shared = *path.shared;
  if (const TimePoint stale_at = shared.read_at + kSampleLifetime; now < stale_at) {
    stop_measuring(index);
    if (movers == Movers::kAll || shared.movers <= shared.members / kMembersPerMover) {
      return shared.reading;
    }
    schedule_tick(stale_at, now, actions.next);
    return std::nullopt;
  }
  if (has_round_out(index)) return std::nullopt;
  if (!path.bandwidth_probe) {
    if (now < shared.measuring_until) {  // Another member is measuring.
      schedule_tick(now + kProbeInterval, now, actions.next);
      return std::nullopt;
    }
    shared.measuring_until = now + kMeasureTimeMax;
    path.bandwidth_probe.emplace();
  } else if (now >= shared.measuring_until) {
    // The path is too slow to measure. Report a very poor sample, so that the caller backs off.
    // Starting again at once would keep the path full of filler.
    stop_measuring(index);
    return BandwidthSample{kMeasureTimeMax, 1};
  }
  start_round(index, path.bandwidth_probe->round_bytes(), now, actions);
  return std::nullopt;
}

void PathProber::stop_measuring(PathIndex index) {
  PathState& path = paths_[index];
  if (!path.bandwidth_probe) return;
  path.bandwidth_probe.reset();
  path.shared->measuring_until = {};
}

void PathProber::stop_all_measuring() {
  for (PathIndex index = 0; index < paths_.size(); ++index) stop_measuring(index);
}

void PathProber::on_poor_sample(PathIndex index, TimePoint now) {
  PathState& path = paths_[index];
  const Duration wait =
      std::min(kMeasureBackoffMin * (1 << std::min(path.poor_samples++, 8U)), kMeasureBackoffMax);
  path.measure_again_at = now + std::chrono::duration_cast<Duration>(wait * jitter_);
}

void PathProber::begin_base_rtt(TimePoint now, Duration delay) {
  if (base_rtt_probe_.may_begin(now)) base_rtt_probe_.begin(now, delay);
}

std::optional<Duration> PathProber::poll_base_rtt(PathIndex active, TimePoint now,
                                                  SelectorActions& actions) {
  if (base_rtt_probe_.under_way(now)) {
    actions.pause = true;
    schedule_tick(base_rtt_probe_.until(), now, actions.next);
    if (!has_round_out(active)) start_round(active, 0, now, actions);
  }
  return base_rtt_probe_.round_trip(now);
}

}  // namespace dts::policy
