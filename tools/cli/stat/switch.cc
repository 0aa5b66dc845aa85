// dts switch: pins a process's connections to a path, and sees that they get there.
#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <thread>

#include "base/text.h"
#include "base/units.h"
#include "dts/admin/control/client.h"
#include "tools/cli/command.h"
#include "tools/cli/process.h"
#include "tools/cli/stat/target.h"
#include "tools/cli/stat/view.h"
#include "tools/cli/text/escape.h"
#include "tools/cli/text/figures.h"

namespace dts::cli {
namespace {

constexpr Duration kPollInterval = std::chrono::milliseconds(100);
constexpr Duration kAnswerWait = std::chrono::seconds(5);
constexpr std::size_t kObstaclesShownMax = 10;

struct HeldUp {
  std::uint64_t count = 0;
  std::string first_peer;
};

struct Progress {
  std::uint64_t total = 0;
  std::uint64_t arrived = 0;
  bool may_improve = false;
  std::map<std::string, HeldUp> obstacles;  // By the reason.
};

// Why the connection is not on the path `name`, or empty if it is.
std::string obstacle(const stats::Connection& connection, const std::string& name) {
  const ConnectionInfo& info = connection.info;
  const PathInfo* path = stat::find_path(connection, name);
  if (path == nullptr) return "it has no path named " + name;
  if (path->state == PathState::kActive && info.path == name &&
      info.state != ConnectionState::kSwitching) {
    return {};
  }
  if (stat::is_stuck(connection)) return "its worker is not polling";
  if (info.state == ConnectionState::kSuspended) {
    return fmt::format("it is suspended ({})", to_string(info.condition));
  }
  if (path->state == PathState::kDown) {
    return name + " is down" + (path->problem.message.empty() ? "" : ": ") + path->problem.message;
  }
  if (info.state == ConnectionState::kSwitching) return "it is still switching";
  if (path->is_drained) return name + " is drained";
  if (connection.pin != name) return "its pin has ended or been replaced";
  return name + " has not yet passed its hold-down, or the peer has pinned another path since";
}

Progress read_progress(pid_t pid, const std::string& path) {
  const stats::Snapshot snapshot = stat::read_process(pid);
  Progress progress{.total = snapshot.unlisted, .may_improve = snapshot.unlisted != 0};
  for (const stats::Connection& connection : snapshot.connections) {
    if (!stat::is_open(connection)) continue;
    ++progress.total;
    if (const std::string why = obstacle(connection, path); why.empty()) {
      ++progress.arrived;
    } else {
      HeldUp& held_up = progress.obstacles[why];
      if (held_up.count++ == 0) held_up.first_peer = connection.info.peer.to_string();
      progress.may_improve |= stat::find_path(connection, path) != nullptr;
    }
  }
  if (snapshot.unlisted != 0) {
    progress.obstacles["`dts stat` cannot list it"] = {snapshot.unlisted, "unknown peer"};
  }
  return progress;
}

void explain(const Progress& progress) {
  std::size_t shown = 0;
  for (const auto& [why, held_up] : progress.obstacles) {
    if (shown++ == kObstaclesShownMax) return print_diagnostic("  `dts stat` shows the rest.");
    const std::string others =
        held_up.count > 1 ? fmt::format(" and {} more", held_up.count - 1) : "";
    print_diagnostic(plain(fmt::format("  {}{}: {}", held_up.first_peer, others, why)));
  }
}

std::size_t pin(pid_t pid, std::string_view path, Duration hold) {
  return control::Client::open(pid, kAnswerWait).value().pin(path, hold).value();
}

int run(const Arguments& arguments) {
  const pid_t named = stat::pid_operand(arguments);
  const std::string& path = arguments.text("PATH");
  const bool automatic = config::lower_case(path) == "auto";
  if (automatic && arguments.has("hold")) throw UsageError("--hold needs a path, not auto");
  const Duration hold = arguments.has("hold") ? arguments.duration("hold") : kForever;
  const Duration wait = std::min(arguments.duration("wait"), hold);
  const pid_t pid = stat::read_process(named).process.pid;  // Under the shim, its helper's.

  if (automatic) {
    const std::size_t count = pin(pid, "auto", kForever);
    print_result(fmt::format("dts chooses the path again for {}.\n",
                             counted(count, "connection", "connections")));
    return 0;
  }
  pin(pid, path, hold);
  const std::string name = plain(path);
  const std::string pinned =
      hold == kForever ? fmt::format("Pinned to {} until `dts switch {} auto`.\n", name, named)
                       : fmt::format("Pinned to {} for {}.\n", name, config::format_duration(hold));
  const int status = print_report("switch", pinned, 0);

  const TimePoint deadline = after(Clock::now(), wait);
  Progress progress = read_progress(pid, path);
  while (progress.may_improve && Clock::now() < deadline) {
    std::this_thread::sleep_for(kPollInterval);
    progress = read_progress(pid, path);
  }
  const std::string count = fmt::format("On {}: {} of {}.\n", name, progress.arrived,
                                        counted(progress.total, "connection", "connections"));
  if (progress.arrived == progress.total) return print_report("switch", count, status);
  print_report("switch", count, kExitFailure);
  print_diagnostic("dts switch: these have not moved, and will if they can while the pin lasts:");
  explain(progress);
  return kExitFailure;
}

}  // namespace

Command switch_command() {
  return {.name = "switch",
          .synopsis = "PID PATH|auto [OPTIONS]",
          .summary = "Move a process's connections to a path, or give the choice back",
          .details =
              "It works from either end, and covers new connections too. Failover goes on.\n"
              "It exits 0 once every connection is on PATH, and otherwise says what holds each up.",
          .operands = {"PID", "PATH"},
          .flags = {{"hold", "TIME", "give the choice back after this long (default: never)"},
                    {"wait", "TIME", "the longest to wait for them to move", "30s"}},
          .examples = {"dts switch 4121 spare --hold 30m", "dts switch 4121 auto"},
          .run = run};
}

}  // namespace dts::cli
