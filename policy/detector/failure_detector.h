// Decides whether a connection's paths are alive, by racing them.
#pragma once

#include <bitset>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "base/time.h"
#include "policy/rtt_filter.h"
#include "policy/shared_path_state.h"

namespace dts::policy {

// A path's place in the connection's order of preference.
using PathIndex = std::size_t;
using PathSet = std::bitset<8>;

struct DetectorSettings {
  Duration floor = std::chrono::milliseconds(10);
  Duration heartbeat = std::chrono::seconds(1);
  Duration session_timeout = std::chrono::seconds(30);
  Duration pause_timeout = kForever;
};

// What the connection has on its active path.
struct Load {
  bool busy = false;  // It is waiting on the path or the peer.
  TimePoint busy_since{};
  std::uint64_t bytes_out = 0;
  std::uint64_t bytes_moved = 0;  // Cumulative.
  bool peer_busy = false;
  std::uint64_t nic_pauses = 0;  // Cumulative; 0 when unknown.
};

struct DetectorActions {
  PathSet ping;        // Ask the peer's software, on these paths.
  bool probe = false;  // Ask the peer's NIC, on the active path.
  PathSet ask_host;    // The ping is overdue on these, so find out whether the host answers.
  std::optional<PathIndex>
      switch_to;           // The active path is dead or gone. Repeated until it changes.
  PathSet drop;            // These stay silent while the peer answers elsewhere.
  bool suspended = false;  // Nothing answers.
  bool expired = false;    // And nothing has for the session timeout, not even the peer's host.
  bool paused_too_long = false;  // The peer's software has not for the pause timeout.
  TimePoint next = kNever;       // When to ask again, if nothing else happens.
};

// Silence alone never condemns a path, since the peer may be busy or stopped. A path is dead when
// the peer's software answers on another one twice, a grace period apart, and it still has not.
class FailureDetector {
 public:
  FailureDetector(const DetectorSettings& settings, std::span<SharedPathState* const> paths,
                  bool leads, TimePoint now);

  void on_up(PathIndex path, TimePoint now);
  void on_down(PathIndex path);
  void on_active(PathIndex path, TimePoint now);

  // The peer's software sent something.
  void on_frame(PathIndex path, TimePoint now) {
    paths_[path].alive(now);
    peer_at_ = peer_alive_at_ = now;
  }
  // A direct transfer completed.
  void on_progress(PathIndex path, TimePoint now) {
    paths_[path].alive(now);
    peer_at_ = progress_at_ = now;
  }
  void on_pong(PathIndex path, TimePoint now, bool peer_vouches = false);
  void on_probe_answered(PathIndex path, TimePoint now);
  // Whether the peer's host is answering, which its software has no part in: on a path that has no
  // probes, or outside every path.
  void on_host_checked(std::optional<PathIndex> path, TimePoint now, bool answers);
  // The peer's software answered outside every path.
  void on_peer_alive(TimePoint now) { peer_alive_at_ = now; }
  // The next tick probes the path.
  void ask_soon(PathIndex path) { paths_[path].asked_at = {}; }

  // Call it with everything that has arrived reported, at DetectorActions::next, after a pong or a
  // change of paths, and when a connection becomes busy.
  DetectorActions tick(TimePoint now, const Load& load);

  // This end's direct transfers show the active path to work both ways. The peer cannot see them,
  // and its probes may be queued behind them, so it must be told.
  bool vouches(TimePoint now) const { return now - progress_at_ < timeout() + grace(); }
  // Up, and not overdue with an answer.
  bool ready(PathIndex path, TimePoint now) const;
  // The peer's software has left a ping unanswered for long, on this path or on all.
  bool ping_overdue(PathIndex path, TimePoint now) const;
  bool peer_silent(TimePoint now) const;
  // Meanwhile the peer's host or NIC has answered, and has not failed to since.
  bool host_answers(TimePoint now) const;
  // The active path's latest round trip, or the age of its ping if that is longer.
  Duration delay(TimePoint now) const;
  Duration round_trip(PathIndex path) const { return paths_[path].round_trips.median(); }
  Duration silence(PathIndex path, TimePoint now) const { return now - paths_[path].alive_at; }
  // The silence under load that is no cause for a switch.
  Duration timeout() const { return std::max(settings_.floor, allowance_); }

 private:
  enum class Race : std::uint8_t { kCalm, kFirstRound, kGrace, kSecondRound };

  struct Path {
    SharedPathState* shared = nullptr;
    bool up = false;
    TimePoint alive_at{};
    TimePoint asked_at{};
    TimePoint unanswered_since = kNever;  // The first question since its last sign of life.
    TimePoint ping_at = kNever;           // Of the ping that is out.
    TimePoint probe_at = kNever;
    TimePoint probe_answered_at{};
    TimePoint host_asked_at{};
    TimePoint host_answered_at{};  // Zero again once a check finds that it does not.
    TimePoint ponged_at{};
    TimePoint ponged_ping_at{};  // When the ping that drew that pong was sent.
    TimePoint doubted_at = kNever;
    RttFilter round_trips;

    void alive(TimePoint now) {
      alive_at = now;
      unanswered_since = kNever;
    }
  };

  void ask(PathIndex index, TimePoint now, DetectorActions& actions);
  bool nic_answers(PathIndex index, TimePoint now) const;
  void measure(TimePoint now, const Load& load);
  void beat(PathIndex index, TimePoint now, const Load& load, DetectorActions& actions);
  TimePoint own_beat_after(TimePoint last, PathIndex index) const;
  TimePoint race_start(const Load& load) const;
  bool watches(const Path& path, TimePoint now);
  void doubt(PathIndex index, TimePoint now, DetectorActions& actions);
  void race(TimePoint now, const Load& load, DetectorActions& actions);
  void run_round(TimePoint now, DetectorActions& actions);
  void begin_grace(TimePoint now, DetectorActions& actions);
  void replace_active(TimePoint now, DetectorActions& actions);
  Duration grace() const { return std::max(settings_.floor / 2, allowance_); }
  Duration patience() const;

  DetectorSettings settings_;
  Duration shared_heartbeat_;     // While other connections vouch for a path.
  std::optional<Duration> slot_;  // The leader's place in a crowd's cycle of heartbeats.
  std::vector<Path> paths_;
  std::optional<PathIndex> active_;
  TimePoint peer_at_;
  TimePoint host_at_{};
  TimePoint host_answered_outside_at_{};  // As in Path.
  TimePoint peer_alive_at_;
  TimePoint progress_at_{};
  TimePoint peer_vouched_at_{};
  TimePoint tick_due_ = kNever;

  Race race_ = Race::kCalm;
  TimePoint race_at_{};
  TimePoint round_at_{};  // When the round began, or the grace ends.
  bool grace_repeated_ = false;
  std::optional<std::uint64_t> raced_at_bytes_;  // Moved when the last race began.
  TimePoint replace_at_{};

  Duration allowance_{};  // The silence that the load explains.
  std::uint64_t nic_pauses_ = 0;
  TimePoint nic_paused_at_{};
  double bytes_per_s_ = 0;
  TimePoint sampled_at_ = kNever;
  std::uint64_t sampled_bytes_ = 0;
};

}  // namespace dts::policy
