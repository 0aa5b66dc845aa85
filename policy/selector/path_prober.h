// Measures paths by sending probe traffic on them.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "base/time.h"
#include "policy/path_index.h"
#include "policy/selector/bandwidth_probe.h"
#include "policy/selector/base_rtt_probe.h"
#include "policy/selector/selector_actions.h"
#include "policy/shared_path_state.h"

namespace dts::policy {

inline constexpr Duration kProbeInterval = std::chrono::milliseconds(50);

// The unit of probing is a round: some filler, and then a MARK that the peer answers. Each path has
// at most one round outstanding. From rounds this class measures a standby's bandwidth, which it
// shares with the peer group, and the active path's base RTT. PathSelector owns it, and calls it on
// the worker's thread.
class PathProber {
 public:
  // Whether only a few members of a peer group may move on one bandwidth sample. The next sample
  // then shows the effect of their load before more follow.
  enum class Movers : std::uint8_t { kFew, kAll };

  // `jitter`, a factor from 1 up, lengthens waits so that connections do not act in step.
  PathProber(std::span<SharedPathState* const> shared, double jitter);

  void on_up(PathIndex path) { paths_[path].up = true; }
  void on_down(PathIndex path);
  // The selector has decided to move to `path`.
  void on_move(PathIndex path);
  // The active path has changed, which spoils every measurement in progress.
  void on_path_changed();

  std::size_t path_count() const { return paths_.size(); }
  // A drained path counts as down, so that no policy measures it or moves to it.
  bool is_up(PathIndex path) const { return paths_[path].up && !drained_[path]; }
  PathSet drained() const { return drained_; }
  void set_drained(PathSet paths) { drained_ = paths; }

  void start_round(PathIndex path, std::size_t bytes, TimePoint now, SelectorActions& actions);
  bool has_round_out(PathIndex path) const { return paths_[path].round_at != kNever; }
  // Ends the path's round, and returns how long it took. Returns nothing if no round was out, or if
  // it was part of a bandwidth measurement. `tail` is the time since the MARK left.
  std::optional<Duration> on_round(PathIndex path, bool is_active, TimePoint now, Duration tail);

  // Returns a fresh bandwidth sample that this connection may move on. Until there is one, each
  // call advances the measurement, or waits for the member of the peer group that is making it.
  std::optional<BandwidthSample> measure_bandwidth(PathIndex path, Movers movers, TimePoint now,
                                                   SelectorActions& actions);
  bool is_measuring(PathIndex path) const { return paths_[path].bandwidth_probe.has_value(); }
  void stop_measuring(PathIndex path);
  void stop_all_measuring();
  // How many members of the peer group have moved to the path since its latest sample.
  std::uint32_t movers(PathIndex path) const { return paths_[path].shared->movers; }

  // A sample was too poor to move on. Each one postpones measure_again_at() further.
  void on_poor_sample(PathIndex path, TimePoint now);
  void forget_poor_samples(PathIndex path) { paths_[path].poor_samples = 0; }
  unsigned poor_samples(PathIndex path) const { return paths_[path].poor_samples; }
  bool is_persistently_poor(PathIndex path) const { return poor_samples(path) >= 4; }
  TimePoint measure_again_at(PathIndex path) const { return paths_[path].measure_again_at; }

  // Starts to measure the active path's base RTT, unless that was done lately. `delay` is the
  // path's present round trip.
  void begin_base_rtt(TimePoint now, Duration delay);
  // Advances that measurement, which pauses the connection. Returns the result while it is fresh.
  std::optional<Duration> poll_base_rtt(PathIndex active, TimePoint now, SelectorActions& actions);

 private:
  PathSet drained_;

  struct PathState {
    SharedPathState* shared = nullptr;
    bool up = false;
    TimePoint round_at = kNever;  // When the outstanding round began.
    std::optional<BandwidthProbe> bandwidth_probe;
    TimePoint measure_again_at{};
    unsigned poor_samples = 0;
  };

  double jitter_;
  std::vector<PathState> paths_;
  BaseRttProbe base_rtt_probe_;
};

}  // namespace dts::policy
