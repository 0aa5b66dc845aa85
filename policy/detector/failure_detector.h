// Decides whether a connection's paths, and its peer, are alive.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "base/time.h"
#include "policy/detector/blackhole_detector.h"
#include "policy/detector/detector_types.h"
#include "policy/detector/heartbeat_scheduler.h"
#include "policy/detector/path_liveness.h"
#include "policy/detector/timeout_estimator.h"
#include "policy/path_index.h"
#include "policy/shared_path_state.h"

namespace dts::policy {

// Records every sign of life, and turns the record into pings, switches and timeouts:
//
//   HeartbeatScheduler  decides when to ping a path that is not under suspicion,
//   TimeoutEstimator    decides how much silence the load explains, and
//   BlackholeDetector   decides that a silent path is dead.
//
// A session owns one, and calls it on its worker's thread. It does no I/O and reads no clock.
class FailureDetector {
 public:
  // `paths` holds each path's peer group, in order of preference. The groups must outlive this.
  FailureDetector(const DetectorSettings& settings, std::span<SharedPathState* const> paths,
                  bool leads, TimePoint now);

  void on_up(PathIndex path, TimePoint now);
  void on_down(PathIndex path);
  void on_active(PathIndex path, TimePoint now);

  // The peer's software sent something. This and on_progress() run for every operation.
  void on_frame(PathIndex path, TimePoint now) {
    paths_[path].mark_alive(now);
    peer_heard_at_ = peer_alive_at_ = now;
  }
  // A one-sided transfer completed.
  void on_progress(PathIndex path, TimePoint now) {
    paths_[path].mark_alive(now);
    peer_heard_at_ = rdma_progress_at_ = now;
  }
  // The same, on a link that need not be the active one.
  void on_rail_progress(PathIndex path, TimePoint now);
  // `peer_has_rdma_progress` is the result of has_rdma_progress() at the peer, which the pong
  // carries.
  void on_pong(PathIndex path, TimePoint now, bool peer_has_rdma_progress = false);
  void on_probe_answered(PathIndex path, TimePoint now);
  // The result of checking whether the peer's host answers, which it can while the peer's software
  // is stopped. `path` is one that has no NIC probes, or empty for a check outside every path.
  void on_host_checked(std::optional<PathIndex> path, TimePoint now, bool answers);
  // The peer's software answered outside every path.
  void on_peer_alive(TimePoint now) { peer_alive_at_ = now; }
  // A failover goes to one of these only if no other path is ready.
  void set_drained(PathSet paths) {
    drained_ = paths;
    blackhole_.set_drained(paths);
  }
  // Makes the next tick ping the path.
  void ask_soon(PathIndex path) { paths_[path].asked_at = {}; }

  // Report everything that has arrived first. Call this at DetectorActions::next, after a pong or a
  // change of paths, and when the connection becomes busy.
  DetectorActions tick(TimePoint now, const Load& load);

  // For a connection that stripes, before any path is up.
  void expect_rails() { rails_.resize(paths_.size(), Rail(settings_)); }
  // After tick(), for each path that is up and not active. `load` is this end's chunks on it. While
  // it has any, it is judged as quickly as the active path, and is put in `drop` if it is dead.
  void tick_rail(PathIndex path, TimePoint now, const Load& load, DetectorActions& actions);

  // Whether this end's one-sided transfers have lately shown the active path to work both ways. The
  // peer must be told, because it cannot see them and its probes may be queued behind them.
  bool has_rdma_progress(TimePoint now) const {
    return now - rdma_progress_at_ < timeouts_.timeout() + timeouts_.grace();
  }
  // Whether the path is up, and not overdue with an answer.
  bool ready(PathIndex path, TimePoint now) const;
  // Whether a ping on the path has been unanswered for long enough to check the peer's host.
  bool ping_overdue(PathIndex path, TimePoint now) const;
  // Whether the active path's ping is overdue, and the peer's software is silent everywhere else.
  bool peer_silent(TimePoint now) const;
  // Whether the peer's host or NIC has answered while its software has not, and still does.
  bool host_answers(TimePoint now) const;
  // The active path's latest round trip, or the age of its ping if that is longer.
  Duration delay(TimePoint now) const;
  Duration round_trip(PathIndex path) const { return paths_[path].round_trips.median(); }
  Duration silence(PathIndex path, TimePoint now) const { return now - paths_[path].alive_at; }
  // The silence under load that is no cause for a switch.
  Duration timeout() const { return timeouts_.timeout(); }

 private:
  struct Rail {
    explicit Rail(const DetectorSettings& settings)
        : timeouts(settings.floor), blackhole(false, settings.flow_control_wait) {}

    TimeoutEstimator timeouts;
    BlackholeDetector blackhole;
  };

  void on_host_pause(Duration pause, TimePoint now);
  void discount_own_pause(TimePoint now);
  void check_active(TimePoint now, const Load& load, DetectorActions& actions);
  void replace_active(TimePoint now, DetectorActions& actions);
  void send_heartbeat(PathIndex index, TimePoint now, const Load& load, DetectorActions& actions);
  void ask(PathIndex index, TimePoint now, DetectorActions& actions);
  bool nic_answers(PathIndex index, TimePoint now) const;

  DetectorSettings settings_;
  PathSet drained_;
  HeartbeatScheduler heartbeats_;
  TimeoutEstimator timeouts_;
  BlackholeDetector blackhole_;

  std::vector<PathLiveness> paths_;
  std::vector<Rail> rails_;  // By path, or empty.
  std::optional<PathIndex> active_;
  TimePoint replace_at_{};  // With no active path, when to name a replacement again.
  TimePoint tick_due_ = kNever;

  // The session and pause timeouts count from these two, so discount_own_pause() advances them.
  TimePoint peer_heard_at_;    // A frame or a one-sided completion, on any path.
  TimePoint host_heard_at_{};  // An answer to a probe or a host check.

  TimePoint peer_alive_at_;  // The peer's software last spoke, on a path or outside.
  TimePoint rdma_progress_at_{};
  TimePoint host_answered_outside_at_{};  // As PathLiveness::host_answered_at, outside every path.
};

}  // namespace dts::policy
