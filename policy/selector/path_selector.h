// Decides on planned switches: away from congestion, back to a better path, or to a wanted one.
// Failover is FailureDetector's, and nothing here can delay it.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <type_traits>
#include <vector>

#include "base/time.h"
#include "policy/cause.h"
#include "policy/detector/failure_detector.h"
#include "policy/path_preference.h"
#include "policy/selector/bandwidth_probe.h"
#include "policy/selector/base_rtt_probe.h"
#include "policy/selector/congestion_detector.h"
#include "policy/selector/hold_down_timer.h"
#include "policy/shared_path_state.h"

namespace dts::policy {

struct SelectorActions {
  struct Move {
    PathIndex to;
    Cause cause;
  };

  std::optional<Move> move;
  // By path: the bytes of filler for a new round, ahead of a mark that the peer answers.
  std::array<std::optional<std::size_t>, PathSet().size()> rounds;
  PathSet full_size;   // These rounds also test the path's largest packets.
  PathSet redial;      // A fresh connection may hash to a better route.
  bool pause = false;  // Issue nothing new until the next advice.
  TimePoint next = kNever;
};
static_assert(std::is_trivially_destructible_v<SelectorActions>,
              "an allocation could end a connection");

// Only the leader steers.
class PathSelector {
 public:
  PathSelector(const HoldDown& hold_down, std::span<SharedPathState* const> shared,
               std::uint64_t seed);

  void on_up(PathIndex path);
  void on_down(PathIndex path);
  // Data flows on `path` now.
  void on_running(PathIndex path, Cause cause, TimePoint now);
  // A round's mark was answered. `tail` is the time since the mark left.
  void on_round(PathIndex path, TimePoint now, Duration tail);
  void set_preference(const PathPreference& preference) { preference_ = preference; }

  // Call it while data flows: at SelectorActions::next, after the calls above, and often under
  // load.
  SelectorActions tick(TimePoint now, const Sample& sample);

  bool congested() const { return active_ && paths_[*active_].congestion.congested(); }
  // Over the latest window; zero when idle.
  double bytes_per_s(TimePoint now) const;

 private:
  struct Path {
    SharedPathState* shared = nullptr;
    bool up = false;
    HoldDownTimer hold_down_timer;
    CongestionDetector congestion;
    std::optional<Performance> congested_at;  // What it gave when it was left for congestion.
    bool rate_in_doubt = false;     // It was left, or passed over, and may only be throttled.
    TimePoint poor_since = kNever;  // Its readings have kept the connection away since then.
    unsigned forced_returns = 0;    // Since it last measured well.
    Performance calm;               // What was usual before the latest spell of congestion.
    RttFilter usual_delays;
    TimePoint spell_until{};
    TimePoint tolerant_until{};
    double foreign_delay = 1;  // The part of the delay that was not this end's own queue, if known.
    TimePoint round_at = kNever;  // Of the round that is out.
    TimePoint next_round_at{};
    unsigned rounds = 0;
    RttFilter round_times;
    std::optional<BandwidthProbe> gauge;
    TimePoint gauge_again_at{};
    unsigned poor_readings = 0;
  };
  // A move away from congestion, until it has been judged.
  struct MoveCheck {
    PathIndex from;
    double bytes_per_s_before;
    TimePoint until;
    double bytes_per_s_after = 0;
    unsigned windows = 0;
    bool failed = false;
  };

  void add_window(const GoodputSampler::Window& window, TimePoint now);
  void follow_preference(TimePoint now, SelectorActions& actions);
  void judge_trial(TimePoint now, SelectorActions& actions);
  std::optional<Duration> added_delay(TimePoint now, SelectorActions& actions);
  void leave_congested(TimePoint now, SelectorActions& actions);
  void fail_back(TimePoint now, SelectorActions& actions);
  double rate_needed(const Path& path, TimePoint now) const;
  bool return_is_overdue(const Path& path, const BandwidthSample& share, TimePoint now) const;
  bool has_recovered(PathIndex index, const BandwidthSample& share, TimePoint now) const;
  bool proven(PathIndex index, TimePoint now, SelectorActions& actions);
  std::optional<BandwidthSample> share_of(PathIndex index, TimePoint now, SelectorActions& actions);
  void on_poor_reading(PathIndex index, TimePoint now);
  void start_round(PathIndex index, std::size_t bytes, TimePoint now, SelectorActions& actions);
  void stop_gauging(Path& path);
  void move(PathIndex to, Cause cause, SelectorActions& actions);

  HoldDown hold_down_;
  double stretch_;
  std::vector<Path> paths_;
  std::optional<PathIndex> active_;
  PathPreference preference_;
  GoodputSampler goodput_;
  BaseRttProbe base_rtt_probe_;
  Performance latest_;
  TimePoint latest_at_{};
  TimePoint active_answered_at_{};  // To a round.
  std::optional<MoveCheck> move_check_;
  PathSet stale_;  // Left for congestion, and still on the same connection.
  TimePoint flee_again_at_{};
  Duration flee_hold_{};
};

}  // namespace dts::policy
