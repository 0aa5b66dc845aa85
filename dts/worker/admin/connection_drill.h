// One connection's part in a drill.
#pragma once

#include <array>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/reactor.h"
#include "dts/admin/control/messages.h"
#include "dts/cm/paths.h"
#include "dts/core/session.h"
#include "dts/worker/admin/drill_metrics.h"
#include "dts/worker/switch_history.h"
#include "transports/fault/fault.h"

namespace dts::runtime {

// Keeps a drill's faults on a connection's links, including links that are dialled later, and
// measures their effect. It heals the faults by itself if the connection loses its last healthy
// path. The connection owns it, a WorkerDrill directs it, and only the worker's thread calls it.
class ConnectionDrill {
 public:
  // Measurements are added to `sample` until detach(). `on_change` is called after each change of a
  // fault.
  ConnectionDrill(Reactor& reactor, core::Session& session, std::vector<Path>& paths,
                  const SwitchHistory& history, control::DrillTarget target,
                  control::Sample& sample, std::function<void()> on_change);

  // Whether a path with no fault would be left to carry the connection.
  bool has_other_healthy_path(std::size_t index) const;
  void inject(std::size_t index, const transport::Fault& fault);
  void heal();
  // Heals the faults and stops measuring.
  void detach();
  // Whether the drill is detached and has unwrapped every link, so that it can be destroyed.
  bool is_over() const;
  std::string_view description() const { return description_; }

  void before_post();
  // Call it after anything has happened to the session.
  void observe();

 private:
  struct ActiveFault {
    std::optional<transport::Fault> fault;
    TimePoint since{};
    // The fault in effect now. A flap alternates between a blackhole and nothing.
    std::optional<transport::Fault> present;
  };

  DrillMetrics::Reading reading() const;
  void update_faults();
  void wrap_link(std::size_t index, bool changed);
  void count_hit();
  void count_switches();
  void count_striped_bytes();
  void heal_if_no_path_left();

  Reactor& reactor_;
  core::Session& session_;
  std::vector<Path>& paths_;
  const SwitchHistory& history_;
  control::DrillTarget target_;
  control::Sample* sample_;
  std::function<void()> on_change_;
  std::vector<ActiveFault> active_faults_;  // By path.
  std::string description_;
  // A fault has cut off the traffic, so it is stalled even if only the peer has work.
  bool cut_off_ = false;
  TimePoint cut_at_{};      // When the path in use was last seen to be cut.
  TimePoint reached_at_{};  // When the peer was last in reach.
  DrillMetrics metrics_;
  std::uint64_t switches_seen_;
  std::uint64_t own_bytes_;  // The session's bytes_moved counter at the last observe().
  std::array<std::uint64_t, kPathsMax> striped_bytes_{};  // The same, by path.
  Timer flap_timer_;
};

// Whether the path has a link that is active or is a ready standby.
bool is_healthy(const core::Session& session, std::size_t index, TimePoint now);

}  // namespace dts::runtime
