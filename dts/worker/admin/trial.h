// One connection under a drill: it keeps the faults on its links, and measures what they do.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/reactor.h"
#include "dts/admin/control/messages.h"
#include "dts/core/session.h"
#include "dts/worker/history.h"
#include "dts/worker/admin/meter.h"
#include "dts/cm/routes.h"
#include "transports/fault/fault.h"

namespace dts::runtime {

class Trial {
 public:
  // `tally` is added to until dismiss(). `on_change` follows each change of a fault.
  Trial(Reactor& reactor, core::Session& session, std::vector<Route>& routes,
        const History& history, control::Subject subject, control::Sample& tally,
        std::function<void()> on_change);

  // Whether a path with no fault would be left to carry the connection.
  bool can_spare(std::size_t path) const;
  void inject(std::size_t path, const transport::Fault& fault);
  void heal();
  void dismiss();
  // Dismissed, and with every link as it was.
  bool is_over() const;
  std::string_view description() const { return description_; }

  void before_post();
  // After anything has happened to the session.
  void observe();

 private:
  struct Affliction {
    std::optional<transport::Fault> fault;
    TimePoint since{};
    std::optional<transport::Fault> present;  // A flap is a blackhole or nothing.
  };

  Meter::Reading reading() const;
  void update_faults();
  void refit(std::size_t path, bool changed);
  void count_hit();
  void count_switches();
  void rescue_if_stranded();

  Reactor& reactor_;
  core::Session& session_;
  std::vector<Route>& routes_;
  const History& history_;
  control::Subject subject_;
  control::Sample* tally_;
  std::function<void()> on_change_;
  std::vector<Affliction> afflictions_;  // By path.
  std::string description_;
  // A fault has cut off the traffic, so it is stalled even if only the peer has work.
  bool cut_off_ = false;
  TimePoint cut_at_{};      // When the path in use was last seen to be cut.
  TimePoint reached_at_{};  // When the peer was last in reach.
  Meter meter_;
  std::uint64_t switches_seen_;
  std::uint64_t own_bytes_;  // That had passed this end's software when it last looked.
  Timer flap_timer_;
};

// Up, and active or ready.
bool is_healthy(const core::Session& session, std::size_t path, TimePoint now);

}  // namespace dts::runtime
