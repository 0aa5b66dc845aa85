// The load that a drill generates when it has no live target.
#pragma once

#include <future>
#include <memory>

#include "tools/cli/drill/engine/run.h"
#include "tools/cli/load/client.h"

namespace dts::drill {

// Whether that process is a drill with a load of its own.
bool is_drill(pid_t pid);

// Runs the load's client on one thread and, if the user named no peer, its server on another.
// PreparedDrill owns it, and the drill's main thread calls it. The destructor joins both threads.
class RunningLoad {
 public:
  // Returns once operations complete. Making `stop` true gives up.
  static Result<std::unique_ptr<RunningLoad>> start(const OwnLoad& own, const RunOptions& options,
                                                    const std::atomic<bool>& stop);
  ~RunningLoad();

  const Address& peer() const { return peer_.front(); }
  // Such as "own mixed load to 192.0.2.1:7471".
  const std::string& description() const { return description_; }

  // Stalls before this call are left out of the report.
  void begin_timing() { timed_ = true; }
  // Winds the load down. Call it once.
  load::Report finish();

 private:
  RunningLoad() = default;
  Result<> start_server(Config config);
  Result<> start_client(const Config& config, const OwnLoad& own, const std::atomic<bool>& stop);

  std::vector<Address> peer_;
  std::string description_;
  std::atomic<bool> listening_ = false;
  std::atomic<bool> flowing_ = false;
  std::atomic<bool> timed_ = false;
  std::atomic<bool> stop_server_ = false;
  std::atomic<bool> stop_client_ = false;
  std::future<Result<>> server_;
  std::future<Result<load::Report>> client_;
};

}  // namespace dts::drill
