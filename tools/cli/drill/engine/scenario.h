// A drill as its YAML file describes it, checked and with its random steps drawn.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/time.h"
#include "dts/address.h"
#include "dts/error.h"
#include "tools/cli/drill/external/fault.h"
#include "tools/cli/load/workload.h"
#include "transports/fault/fault.h"

namespace dts::drill {

inline constexpr std::size_t kStepsMax = 1000;  // Counted after the random steps are drawn.
inline constexpr std::size_t kHostsMax = 64;
inline constexpr std::size_t kConnectionsMax = 4096;
inline constexpr std::size_t kConnectionsMaxDefault = 16;
inline constexpr Duration kTimeMin = std::chrono::milliseconds(1);
inline constexpr Duration kTimeMax = std::chrono::hours(1);
inline constexpr Duration kBoundMin = std::chrono::microseconds(1);  // `within` and `stall_max`.

// A value's position in the scenario file, kept for errors that appear only when the drill runs.
struct Place {
  std::string prefix;  // "file:line: key: "

  Error error(std::string_view cause) const { return {Errc::kConfig, prefix + std::string(cause)}; }
};

struct OwnLoad {
  load::Workload workload{.op = load::Op::kMixed, .verify = true, .depth = 8, .size = 4096};
  std::size_t connections = 1;
};

// Connections of live processes. Each field that is set narrows the match.
struct LiveTarget {
  std::string process;
  std::optional<pid_t> pid;
  Address peer;  // With port 0 for any.
  std::size_t connections_max = kConnectionsMaxDefault;
  Place place;
};

struct Injection {
  std::variant<transport::Fault, ExternalFaultSpec> fault;
  std::string path;  // Empty for an interface, and for a command that does not say what it breaks.
  Duration length{};
  Place place;  // Of its path, its interface or its command.
};

// Every connection is on `path` no later than `within` after the step's fault, or its start.
struct Expectation {
  std::string path;
  Duration within{};
  Place place;  // Of its path.
};

// A step lasts until its fault has been undone and its expectation is met or missed. A step with
// neither lasts for `wait`.
struct Step {
  std::optional<Injection> inject;
  std::optional<Expectation> expect;
  Duration wait{};
};

struct AbortRules {
  std::optional<Duration> stall_over;
  std::optional<std::uint64_t> errors_over;  // Connections that broke.
};

struct PassRules {
  std::optional<Duration> stall_max;
  std::optional<std::uint64_t> switches_max;  // For each connection.
};

struct Scenario {
  std::string name;
  std::string description;
  std::vector<std::string> hosts;
  std::optional<std::uint64_t> seed;  // Set if it has random steps.
  std::variant<OwnLoad, LiveTarget> subject;
  std::vector<Step> steps;
  AbortRules abort_if;
  PassRules pass_if;
};

// Errors name `origin`, the line and the key. `seed` replaces the file's own.
Result<Scenario> parse_scenario(std::string_view text, std::string_view origin,
                                std::optional<std::uint64_t> seed = {});

// A bound of the scenario, as --time-scale makes it.
Duration scaled(Duration bound, double time_scale);

// Such as "blackhole on fast" or "delay on fast (5ms)".
std::string describe(const Injection& injection);
// Such as "blackhole on fast for 10s" or "wait for fast".
std::string describe(const Step& step);

}  // namespace dts::drill
