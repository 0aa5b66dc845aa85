// A worker's side of `dts stat`, `dts switch`, `dts drain` and `dts drill`.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "dts/admin/control/server.h"
#include "dts/worker/admin/stats_publisher.h"
#include "dts/worker/admin/worker_drill.h"
#include "dts/worker/connection_impl.h"

namespace dts::runtime {

// Answers the requests on a worker's control socket, applies the operator's pin and drains, and has
// the connections published in the stats file. Without a usable run directory it warns once, and
// the worker runs on without those tools.
//
// The worker owns it, and it outlives the worker's connections. Only the worker's thread calls it.
class AdminHandler final : public ConnectionObserver, private control::Handler {
 public:
  explicit AdminHandler(WorkerResources& resources);

  void on_update(ConnectionImpl& connection, bool state_changed) override;
  void on_gone(ConnectionImpl& connection) override;

 private:
  Result<> open();
  control::Reply on_request(control::CallerId caller, const control::Request& request) override;
  void on_hang_up(control::CallerId caller) override;
  Result<> answer(control::CallerId caller, const control::Request& request, control::Reply& reply);
  Result<> answer_drill(const control::Request& request, control::Reply& reply);
  control::Listing list() const;
  std::vector<std::string> path_names() const;
  std::size_t pin(const std::string& path, TimePoint until, std::string_view why);
  bool apply_pin(ConnectionImpl& connection) const;
  void check_drains();

  WorkerResources& resources_;
  Connections connections_;  // Each is added once it is connected.
  std::optional<StatsPublisher> stats_publisher_;
  std::string pin_;  // The operator's path, if any.
  Timer hold_;
  Timer drain_check_;
  std::unique_ptr<WorkerDrill> drill_;
  control::CallerId drill_caller_ = 0;
  std::unique_ptr<control::Server> server_;
};

}  // namespace dts::runtime
