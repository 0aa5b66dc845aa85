// The processes that a drill acts on, and their chosen connections.
#pragma once

#include <functional>
#include <set>

#include "dts/admin/control/client.h"
#include "tools/cli/drill/engine/scenario.h"
#include "tools/cli/drill/engine/target_connections.h"

namespace dts::drill {

// Holds a control client for each target process, and sends each request to all of them. Every call
// blocks until they answer or time out, and an error names the process. PreparedDrill owns it, and
// one thread at a time may call it. Destroying it undoes the faults that it injected.
class TargetProcesses {
 public:
  using SampleHandler = std::function<void(pid_t, const control::Sample&)>;

  // The connections that this process has dialled to `peer`.
  static Result<TargetProcesses> of_own_load(const Address& peer, Duration timeout);
  // Refuses a target that matches nothing, more connections than `connections_max`, and a process
  // that does not allow drills. It never matches another drill.
  static Result<TargetProcesses> of_target(const LiveTarget& target, Duration timeout);

  // Such as "blockstore (pid 4242)".
  std::string description() const;
  // The chosen connections that are left, as they are now.
  Result<std::vector<TargetConnection>> connections();

  Result<> enlist(std::string_view drill);
  Result<> inject(const std::string& path, const transport::Fault& fault,
                  const std::vector<TargetConnection>& connections);
  Result<> heal();
  // Also renews the leases.
  Result<> sample(const SampleHandler& handler);

 private:
  struct TargetProcess {
    pid_t pid;
    std::string name;
    control::Client client;
    std::set<control::DrillTarget> subjects;

    std::string label() const;
    Error with_name(const Error& error) const;
  };

  // Adds the process, unless none of its connections is `chosen`.
  Result<> add(pid_t pid, const std::string& name, Duration timeout,
               const std::function<bool(const Address& peer)>& chosen);

  std::vector<TargetProcess> processes_;
};

}  // namespace dts::drill
