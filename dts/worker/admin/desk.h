// A worker's front desk for `dts stat`, `dts switch` and `dts drill`.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "dts/admin/control/server.h"
#include "dts/worker/connection.h"
#include "dts/worker/admin/bulletin.h"
#include "dts/worker/admin/drill.h"

namespace dts::runtime {

// It outlives the worker's connections. Without a usable run directory it says so once, and the
// worker goes on unseen.
class Desk final : public Onlooker, private control::Handler {
 public:
  explicit Desk(Site& site);

  void on_tended(Connection& connection, bool news) override;
  void on_gone(Connection& connection) override;

 private:
  Result<> open();
  control::Reply on_request(control::CallerId caller, const control::Request& request) override;
  void on_hang_up(control::CallerId caller) override;
  Result<> answer(control::CallerId caller, const control::Request& request, control::Reply& reply);
  Result<> answer_drill(const control::Request& request, control::Reply& reply);
  control::Listing list() const;
  std::vector<std::string> path_names() const;
  std::size_t pin(const std::string& path, TimePoint until, std::string_view why);
  bool apply_pin(Connection& connection) const;

  Site& site_;
  Connections connections_;  // From when they are connected.
  std::optional<Bulletin> bulletin_;
  std::string pin_;  // The operator's path, if any.
  Timer hold_;
  std::unique_ptr<Drill> drill_;
  control::CallerId driller_ = 0;
  std::unique_ptr<control::Server> server_;
};

}  // namespace dts::runtime
