// Connects a session's links to the two policies that judge them.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "dts/core/data_plane.h"
#include "dts/core/link_set.h"
#include "policy/detector/failure_detector.h"
#include "policy/selector/path_selector.h"
#include "policy/stripe/stripe_selector.h"

namespace dts::core {

// Tells the failure detector and the path selector what the links and the data are doing, and sends
// the pings and probes that they ask for. What they decide about a switch goes back to the Session,
// which owns this, on its worker's thread.
class PathMonitor {
 public:
  struct Setup {
    policy::DetectorSettings detector;
    policy::HoldDown hold_down;
    bool leads = false;
    std::uint64_t seed = 0;  // For jitter.
    policy::PathSet stripe;
    bool leaves_congestion = true;
  };

  // Each path's shared state must outlive it.
  PathMonitor(const Setup& setup, std::span<policy::SharedPathState* const> paths, LinkSet& links,
              DataPlane& data_plane, const TimePoint& now);

  void on_up(SessionLink& link);
  void on_down(PathIndex path, Errc why);
  void on_epoch(PathIndex path);
  void on_running(PathIndex path, Cause cause);

  void on_ping(SessionLink& link, const PingFrame& frame);
  void on_pong(const SessionLink& link, const PongFrame& frame);
  void on_marked(const SessionLink& link);
  ProtocolError on_wish(const WishFrame& frame);
  // From either end. The later one holds.
  void set_preference(const policy::PathPreference& preference);
  // A path is drained if either end says so.
  void on_drain(const DrainFrame& frame);
  void set_drained(policy::PathSet paths);
  policy::PathSet drained() const { return own_drain_.paths | peers_drain_.paths; }

  // Call it whenever work may have begun or ended. Returns true if detect() must run soon, because
  // its deadline was set for an idle connection.
  [[nodiscard]] bool note_load() {
    if (!data_plane_.busy()) {
      busy_since_ = kNever;
    } else if (busy_since_ == kNever) {
      busy_since_ = now_;
      if (!watching_load_) [[unlikely]] {
        load_began_ = true;
        return true;
      }
    }
    return false;
  }

  // Runs the failure detector. The caller acts on `next`, `switch_to`, `suspended` and the two
  // timeouts.
  policy::DetectorActions detect(bool switching, bool running);
  // Runs the path selector, straight after detect(). The caller acts on `next` and `move`.
  policy::SelectorActions select();

  policy::FailureDetector& detector() { return detector_; }
  const policy::FailureDetector& detector() const { return detector_; }
  const policy::PathSelector& selector() const { return selector_; }
  // Whether the peer's host answers, while its software is silent.
  bool peer_host_answers() const;
  // Since when either end has had work waiting, as far as this end knows; kNever if neither has.
  TimePoint waiting_since() const { return peer_busy() ? TimePoint() : busy_since_; }
  bool peer_busy() const { return now_ < peer_busy_until_; }
  // Payload either way, with the peer's puts and gets as far as its pings have told of them.
  std::uint64_t bytes_moved() const { return data_plane_.bytes_moved() + peer_direct_bytes_; }

 private:
  void ask_host(SessionLink& link);
  void follow(const policy::PathPreference& preference);
  void apply_drains();
  void check_rails(policy::DetectorActions& actions);
  void choose_rails(TimePoint& next);

  bool leads_;
  LinkSet& links_;
  DataPlane& data_plane_;
  const TimePoint& now_;
  policy::FailureDetector detector_;
  policy::PathSelector selector_;
  std::unique_ptr<policy::StripeSelector> stripe_selector_;  // If the session stripes.
  WishFrame wish_{};                                         // The follower's latest.
  WishFrame leaders_wish_{};  // What the leader follows. Only a session that stripes needs it.
  DrainFrame own_drain_{};
  DrainFrame peers_drain_{};

  TimePoint busy_since_ = kNever;
  bool watching_load_ = false;  // The detector's deadline allows for work being out.
  bool load_began_ = false;     // Since the last detect(), while it was not watching.
  bool has_traffic_ = false;    // These two are what the last detect() found.
  std::uint64_t congestion_events_ = 0;
  std::uint64_t peer_direct_bytes_ = 0;
  TimePoint peer_busy_until_{};
};

}  // namespace dts::core
