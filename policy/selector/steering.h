// Decides on planned switches: away from congestion, back to a better path, or to a wanted one.
// Failover is Health's, and nothing here can delay it.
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
#include "policy/commons.h"
#include "policy/selector/congestion.h"
#include "policy/selector/gauge.h"
#include "policy/detector/health.h"
#include "policy/selector/probation.h"
#include "policy/selector/sounding.h"
#include "policy/wish.h"

namespace dts::policy {

struct Advice {
  struct Move {
    PathIndex to;
    Cause cause;
  };

  std::optional<Move> move;
  // By path: the bytes of filler for a new round, ahead of a mark that the peer answers.
  std::array<std::optional<std::size_t>, PathSet().size()> rounds;
  PathSet full_size;  // These rounds also test the path's largest packets.
  PathSet redial;     // A fresh connection may hash to a better route.
  bool hush = false;  // Issue nothing new until the next advice.
  TimePoint next = kNever;
};
static_assert(std::is_trivially_destructible_v<Advice>, "an allocation could end a connection");

// Only the leader steers.
class Steering {
 public:
  Steering(const HoldDown& hold_down, std::span<Commons* const> commons, std::uint64_t seed);

  void on_up(PathIndex path);
  void on_down(PathIndex path);
  // Data flows on `path` now.
  void on_running(PathIndex path, Cause cause, TimePoint now);
  // A round's mark was answered. `tail` is the time since the mark left.
  void on_round(PathIndex path, TimePoint now, Duration tail);
  void set_wish(const Wish& wish) { wish_ = wish; }

  // Call it while data flows: at Advice::next, after the calls above, and often under load.
  Advice tick(TimePoint now, const Sample& sample);

  bool congested() const { return active_ && paths_[*active_].congestion.congested(); }
  // Over the latest window; zero when idle.
  double bytes_per_s(TimePoint now) const;

 private:
  struct Path {
    Commons* commons = nullptr;
    bool up = false;
    Probation probation;
    Congestion congestion;
    std::optional<Performance> congested_at;  // What it gave when it was left for congestion.
    bool rate_in_doubt = false;     // It was left, or passed over, and may only be throttled.
    TimePoint poor_since = kNever;  // Its readings have kept the connection away since then.
    unsigned forced_returns = 0;    // Since it last measured well.
    Performance calm;               // What was usual before the latest spell of congestion.
    Recent usual_delays;
    TimePoint spell_until{};
    TimePoint tolerant_until{};
    double foreign_delay = 1;  // The part of the delay that was not this end's own queue, if known.
    TimePoint round_at = kNever;  // Of the round that is out.
    TimePoint next_round_at{};
    unsigned rounds = 0;
    Recent round_times;
    std::optional<Gauge> gauge;
    TimePoint gauge_again_at{};
    unsigned poor_readings = 0;
  };
  // A move away from congestion, until it has been judged.
  struct Trial {
    PathIndex from;
    double bytes_per_s_before;
    TimePoint until;
    double bytes_per_s_after = 0;
    unsigned windows = 0;
    bool failed = false;
  };

  void add_window(const Windows::Window& window, TimePoint now);
  void follow_wish(TimePoint now, Advice& advice);
  void judge_trial(TimePoint now, Advice& advice);
  std::optional<Duration> added_delay(TimePoint now, Advice& advice);
  void flee(TimePoint now, Advice& advice);
  void fail_back(TimePoint now, Advice& advice);
  double rate_needed(const Path& path, TimePoint now) const;
  bool return_is_overdue(const Path& path, const Reading& share, TimePoint now) const;
  bool has_recovered(PathIndex index, const Reading& share, TimePoint now) const;
  bool proven(PathIndex index, TimePoint now, Advice& advice);
  std::optional<Reading> share_of(PathIndex index, TimePoint now, Advice& advice);
  void on_poor_reading(PathIndex index, TimePoint now);
  void start_round(PathIndex index, std::size_t bytes, TimePoint now, Advice& advice);
  void stop_gauging(Path& path);
  void move(PathIndex to, Cause cause, Advice& advice);

  HoldDown hold_down_;
  double stretch_;
  std::vector<Path> paths_;
  std::optional<PathIndex> active_;
  Wish wish_;
  Windows windows_;
  Sounding sounding_;
  Performance latest_;
  TimePoint latest_at_{};
  TimePoint active_answered_at_{};  // To a round.
  std::optional<Trial> trial_;
  PathSet stale_;  // Left for congestion, and still on the same connection.
  TimePoint flee_again_at_{};
  Duration flee_hold_{};
};

}  // namespace dts::policy
