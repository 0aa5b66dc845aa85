// Declares a silent path dead.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "base/time.h"
#include "policy/detector/detector_types.h"
#include "policy/detector/path_liveness.h"
#include "policy/detector/pause_guard.h"
#include "policy/detector/timeout_estimator.h"
#include "policy/path_index.h"

namespace dts::policy {

// Silence alone never proves that a path is dead, because the peer may be busy or stopped. So when
// the active path falls silent, this class pings every path, which is called a probe round. The
// active path is dead if a standby answers in two rounds, a grace period apart, and the active path
// has still given no sign of life. In a large peer group, a GroupProbe can stand in for the rounds.
// FailureDetector owns this, and calls it on the worker's thread.
class BlackholeDetector {
 public:
  BlackholeDetector(bool leads, Duration flow_control_wait)
      : leads_(leads), flow_control_wait_(flow_control_wait), pauses_(flow_control_wait) {}

  // It names one of these only if no other standby has answered.
  void set_drained(PathSet paths) { drained_ = paths; }
  // The active path has shown that it is alive.
  void cancel() { state_ = State::kIdle; }
  void on_path_changed() {
    cancel();
    pauses_ = PauseGuard(flow_control_wait_);
  }
  // `peer_has_rdma_progress` is what the pong says: the peer's one-sided transfers are completing.
  // That proves the active path to work, even if this end's ping is queued behind those transfers.
  void on_pong(TimePoint now, bool peer_has_rdma_progress) {
    peer_rdma_progress_at_ = peer_has_rdma_progress ? now : TimePoint();
  }

  // Runs the probe rounds. Sets what it decides in `actions`, and returns the
  // paths that the caller must ask for a sign of life.
  [[nodiscard]] PathSet tick(TimePoint now, const Load& load, std::span<const PathLiveness> paths,
                             PathIndex active, const TimeoutEstimator& timeouts,
                             DetectorActions& actions);

  // Whether to drop a link that stays silent while the peer, last heard at `peer_alive_at`, keeps
  // answering elsewhere. This is slower than tick(), and covers standbys and an active link that
  // has no standby.
  [[nodiscard]] bool check_standby(PathLiveness& path, bool is_active, TimePoint peer_alive_at,
                                   Duration standby_timeout, TimePoint now) const;

  bool idle() const { return state_ == State::kIdle; }
  // Whether the latest tick left the silent active path to other members' probe rounds.
  bool awaits_group() const { return awaits_group_; }
  // If the peer has been heard from during the current round, the age of that round, and otherwise
  // zero. A long round that the peer answers in the end means that the peer was paused.
  Duration peer_pause(TimePoint peer_alive_at, TimePoint now) const;

 private:
  enum class State : std::uint8_t { kIdle, kFirstRound, kGrace, kSecondRound };

  // `index` comes after `best` in the order of preference.
  bool is_better(PathIndex index, std::optional<PathIndex> best) const {
    return !best || (drained_[*best] && !drained_[index]);
  }
  bool is_suspect() const { return state_ == State::kGrace || state_ == State::kSecondRound; }
  bool has_progressed(const Load& load) const {
    return load.busy && bytes_moved_at_first_round_ != load.bytes_moved;
  }
  TimePoint waiting_since(const PathLiveness& active, const Load& load) const;
  TimePoint first_round_due(TimePoint now, const PathLiveness& active, const Load& load,
                            const TimeoutEstimator& timeouts) const;
  std::optional<PathIndex> follow_group(std::span<const PathLiveness> paths, PathIndex active);
  PathSet run_round(TimePoint now, std::span<const PathLiveness> paths, PathIndex active,
                    const TimeoutEstimator& timeouts, DetectorActions& actions);
  bool repeat_grace_if_late(TimePoint now, Duration grace);
  void begin_grace(TimePoint now, Duration grace, DetectorActions& actions);

  bool leads_;
  PathSet drained_;
  Duration flow_control_wait_;
  PauseGuard pauses_;
  State state_ = State::kIdle;
  TimePoint first_round_at_{};
  TimePoint round_at_{};  // When the current round began or, in kGrace, when the next will.
  TimePoint reprobe_at_ = kNever;  // In kGrace.
  bool grace_repeated_ = false;
  bool awaits_group_ = false;
  TimePoint followed_probe_at_{};  // The start of the last GroupProbe that caused a switch.
  std::optional<std::uint64_t> bytes_moved_at_first_round_;
  TimePoint peer_rdma_progress_at_{};
};

}  // namespace dts::policy
