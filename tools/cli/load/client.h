// Runs a load against a server, and measures it.
#pragma once

#include <atomic>
#include <functional>
#include <string>
#include <vector>

#include "base/time.h"
#include "dts/context.h"
#include "tools/cli/load/verify.h"
#include "tools/cli/load/workload.h"

namespace dts::load {

inline constexpr std::size_t kSwitchesListedMax = 10'000;

struct Progress {
  Duration elapsed{};
  std::uint64_t ops = 0;
  std::string path;
};

struct ClientOptions {
  std::vector<Address> addresses;
  Workload workload;  // Each connection runs this, with a seed of its own.
  std::size_t connections = 1;
  Duration duration{};
  bool busy_poll = false;
  // If not null, stalls are not counted until another thread sets it to true.
  const std::atomic<bool>* timed = nullptr;

  // Called once the load is running, and then about four times a second.
  std::function<void(const Progress&)> on_progress;
};

struct Switch {
  Duration at{};  // From the start of the load until traffic flowed again.
  std::size_t connection = 0;
  std::string from;
  std::string to;
  std::string reason;
  std::uint64_t ops_before = 0;  // On all connections.
  Duration stall{};
};

struct Report {
  TimePoint began_at;
  Duration elapsed{};
  std::uint64_t ops = 0;
  std::uint64_t bytes = 0;
  std::uint64_t direct_bytes = 0;
  Duration latency_p50{};
  Duration latency_p99{};
  Duration latency_max{};
  Duration stall_max{};
  std::string path;  // The one that most connections ended on.
  std::string reason;
  std::uint64_t switch_count = 0;
  std::vector<Switch> switches;  // The first kSwitchesListedMax.
  std::uint64_t errors = 0;      // Connections that could not finish their load.
  std::string first_error;
  Faults faults;  // From both ends; a connection with an error lacks the server's.

  bool passed() const { return errors == 0 && faults == Faults{}; }
};

// Fails only if the load never started; later trouble is in the report. Making `stop` true, from a
// signal handler or another thread, ends the load early but cleanly.
Result<Report> run_load(const Context& context, const ClientOptions& options,
                        const std::atomic<bool>& stop);

}  // namespace dts::load
