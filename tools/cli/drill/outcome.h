// What a drill has found, while it runs and at its end. Any text in it may come from a user or a
// peer, so every report must escape it.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/time.h"

namespace dts::drill {

// From best to worst: a drill over several hosts has the worst of theirs.
enum class Verdict : std::uint8_t { kPass, kInconclusive, kAborted, kFail };

// Every `at`, `from` and `until` counts from the start of the drill.

// One interval of the run, ending at `at`.
struct Point {
  Duration at{};
  double bytes_per_s = 0;
  double ops_per_s = 0;
  std::optional<Duration> latency_p50;  // Absent when nothing finished.
  std::optional<Duration> latency_max;
  std::map<std::string, std::size_t> connections_on;    // By path name.
  std::map<std::string, double> striped_bytes_per_s{};  // The same.
};

struct FaultSpan {
  Duration from{};
  std::optional<Duration> until;  // Absent while it is in place.
  std::string what;               // Such as "blackhole on fast" or "link_down on eth0".
};

struct Switch {
  Duration at{};
  std::string connection;  // Such as "4242 to 192.0.2.1:7471".
  std::string from;
  std::string to;
  std::string reason;
};

// Expected against measured.
struct Check {
  enum class State : std::uint8_t { kMet, kMissed, kUnproven, kNotRun };
  std::string expected;  // Such as "on spare within 100 ms".
  std::string measured;  // Such as "after 16 ms".
  State state = State::kNotRun;
};

struct StepResult {
  std::string action;            // Such as "blackhole on fast for 10s" or "wait for fast".
  std::optional<Duration> from;  // Absent until it begins.
  std::optional<Duration> until;
  std::vector<Check> checks;
};

struct Integrity {
  std::uint64_t lost = 0;
  std::uint64_t duplicated = 0;
  std::uint64_t corrupt = 0;
};

struct HostOutcome {
  std::string host;
  Verdict verdict = Verdict::kPass;
  std::string reason;   // One line: why it is not a pass.
  std::string subject;  // Such as "own mixed load to 192.0.2.1:7471" or "blockstore (pid 4242)".
  std::size_t connections = 0;
  std::vector<std::string> paths;  // In order of preference.
  Duration elapsed{};
  std::vector<StepResult> steps;
  std::vector<Check> checks;  // Those of the whole run: `pass_if`, integrity, connection errors.
  std::vector<Point> points;  // Thinned to at most a few thousand.
  std::vector<FaultSpan> faults;
  std::vector<Switch> switches;  // The first few thousand.
  std::uint64_t switch_count = 0;
  Duration stall_max{};
  std::optional<Integrity> integrity;  // Only if it was checked.
};

struct Outcome {
  std::string name;
  std::string description;
  std::int64_t started_unix_ms = 0;
  std::optional<std::uint64_t> seed;  // Of a scenario with random steps.
  double time_scale = 1;
  Verdict verdict = Verdict::kPass;
  std::string reason;
  std::vector<HostOutcome> hosts;
};

}  // namespace dts::drill
