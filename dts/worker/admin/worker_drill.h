// A worker's part in a drill.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include "dts/admin/control/wire.h"
#include "dts/worker/connection_impl.h"

namespace dts::runtime {

using Connections = std::map<ConnectionId, ConnectionImpl*>;

// Applies a drill's requests to the enlisted connections of one worker, after the safety checks.
// The faults are healed when the drill's lease lapses, and when this object is destroyed. The
// AdminHandler owns it, and only the worker's thread calls it.
class WorkerDrill {
 public:
  static Result<std::unique_ptr<WorkerDrill>> begin(WorkerResources& resources,
                                                    std::uint32_t worker,
                                                    const Connections& connections,
                                                    const control::Request& request);
  ~WorkerDrill();

  bool has_lapsed() const { return !holds_lock_; }
  // These two return how many of its connections have the path.
  Result<std::size_t> check(std::string_view path) const;
  Result<std::size_t> inject(std::string_view path, const transport::Fault& fault);
  void heal(std::string_view why);
  control::Sample sample();

 private:
  WorkerDrill(WorkerResources& resources, const Connections& connections, std::string name);
  template <typename Visitor>
  void for_each_drill(Visitor visitor) const;
  void end(std::string_view why);

  WorkerResources& resources_;
  const Connections& connections_;
  std::string name_;
  std::vector<ConnectionId> enlisted_;
  control::Sample sample_;
  bool faulted_ = false;
  bool holds_lock_ = false;  // The process-wide lock, which allows one drill at a time.
  Timer lease_;
};

}  // namespace dts::runtime
