// One connection under a drill: it keeps the faults on its links, and measures what they do.
#pragma once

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

class ConnectionDrill {
 public:
  // `tally` is added to until detach(). `on_change` follows each change of a fault.
  ConnectionDrill(Reactor& reactor, core::Session& session, std::vector<Path>& paths,
                  const SwitchHistory& history, control::DrillTarget target,
                  control::Sample& sample, std::function<void()> on_change);

  // Whether a path with no fault would be left to carry the connection.
  bool has_other_healthy_path(std::size_t index) const;
  void inject(std::size_t index, const transport::Fault& fault);
  void heal();
  void detach();
  // Dismissed, and with every link as it was.
  bool is_over() const;
  std::string_view description() const { return description_; }

  void before_post();
  // After anything has happened to the session.
  void observe();

 private:
  struct ActiveFault {
    std::optional<transport::Fault> fault;
    TimePoint since{};
    std::optional<transport::Fault> present;  // A flap is a blackhole or nothing.
  };

  DrillMetrics::Reading reading() const;
  void update_faults();
  void wrap_link(std::size_t index, bool changed);
  void count_hit();
  void count_switches();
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
  std::uint64_t own_bytes_;  // That had passed this end's software when it last looked.
  Timer flap_timer_;
};

// Up, and active or ready.
bool is_healthy(const core::Session& session, std::size_t index, TimePoint now);

}  // namespace dts::runtime
