// dts drain and dts undrain: move every connection off a path or an interface, and let them return.
#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <thread>

#include "base/text.h"
#include "base/topology.h"
#include "dts/admin/stats/directory.h"
#include "dts/admin/stats/drains.h"
#include "dts/config/paths.h"
#include "dts/config/stripe.h"
#include "tools/cli/command.h"
#include "tools/cli/process.h"
#include "tools/cli/stat/view.h"
#include "tools/cli/text/escape.h"
#include "tools/cli/text/figures.h"

namespace dts::cli {
namespace {

constexpr Duration kLookInterval = std::chrono::milliseconds(100);
// Every worker that polls has seen the drain by then, even one that has no connection yet.
constexpr Duration kNoticeTime = 2 * stats::kBeatInterval;
constexpr std::size_t kHoldoutsShownMax = 50;

struct DrainProgress {
  std::uint64_t off = 0;
  std::uint64_t without = 0;  // They have no such path, but may use its NIC under another name.
  std::vector<std::string> holdouts;  // A line for each.
  bool may_improve = false;
};

// What is being drained: the paths of that name, and those that run over an interface of that name.
class Target {
 public:
  explicit Target(std::string name) : name_(std::move(name)) {
    if (auto listed = list_interfaces()) interfaces_ = std::move(*listed);
    is_interface_ = std::ranges::count(interfaces_, name_, &NetworkInterface::name) != 0;
  }

  const std::string& name() const { return name_; }
  bool is_interface() const { return is_interface_; }
  // A path that is up may use the interface unless it shows another, which on 0.1.0 none does.
  bool may_cover(const PathInfo& path) const {
    return path.name == name_ ||
           (is_interface_ && path.state != PathState::kDown &&
            (path.interface.empty() || runs_over(interfaces_, path.interface, name_)));
  }

 private:
  std::string name_;
  std::vector<NetworkInterface> interfaces_;
  bool is_interface_ = false;
};

const std::string& path_operand(const Arguments& arguments) {
  const std::string& path = arguments.text("PATH");
  if (config::is_path_name(path)) return path;
  throw UsageError(config::quote(path) + " is not the name of a path or an interface");
}

// A mistyped name would drain nothing, and seem to have worked.
void check_is_known(const std::string& path, const Arguments& arguments) {
  std::set<std::string> names;
  const std::vector<stats::Snapshot> snapshots = stats::read_stats_files().value();
  for (const stats::Snapshot& snapshot : snapshots) {
    for (const stats::Connection& connection : snapshot.connections) {
      for (const PathInfo& each : connection.info.paths) names.insert(each.name);
    }
  }
  if (const Result<Config> config = arguments.config()) {
    for (const PathConfig& each : config::effective_paths(*config)) names.insert(each.name);
    for (const PathConfig& each : config::further_roce_paths(*config)) names.insert(each.name);
    if (const auto standby = config::found_standby(*config)) names.insert(standby->name);
  }
  if (names.contains(path)) return;
  const std::vector<std::string_view> known(names.begin(), names.end());
  throw Exception(
      {Errc::kInvalidArgument,
       plain(fmt::format("no interface, and no path of a connection or the config, is named {}; {}",
                         config::quote(path), config::suggest(path, known)))});
}

bool has_other_path(const ConnectionInfo& info, const PathInfo& drained) {
  return std::ranges::any_of(
      info.paths, [&](const PathInfo& each) { return &each != &drained && !each.is_drained; });
}

// Why the connection may still use the path, or empty if it will not.
std::string holdout(const stats::Connection& connection, const PathInfo& path) {
  const ConnectionInfo& info = connection.info;
  const bool is_on_it = info.path == path.name || path.state == PathState::kActive;
  // A process of 0.1.0 knows no drains, but it can be pinned.
  const bool is_kept_off = path.is_drained || connection.pin == info.path;
  if (!is_on_it && !path.is_striping && is_kept_off) return {};
  if (stat::is_stuck(connection)) return "its worker is not polling";
  if (!path.is_drained)
    return "it has not seen the drain; on dts 0.1.0, its user must run `dts switch`";
  if (!is_on_it) return "it still stripes over it";
  if (!has_other_path(info, path)) return "it has no other path that is not drained";
  std::string problems;
  for (const PathInfo& other : info.paths) {
    if (other.is_drained) continue;
    if (other.state != PathState::kDown) {
      return other.name +
             " has not yet passed its hold-down, or the peer is paused or on dts 0.1.0";
    }
    problems += fmt::format("{}{} is down: {}", problems.empty() ? "" : "; ", other.name,
                            other.problem.message);
  }
  return problems;
}

DrainProgress read_drain_progress(const Target& target) {
  DrainProgress progress;
  const std::vector<stats::Snapshot> snapshots = stats::read_stats_files().value();
  for (const stats::Snapshot& snapshot : snapshots) {
    const std::string process =
        fmt::format("{} (pid {}, user {})", snapshot.process.name, snapshot.process.pid,
                    stat::user_name(snapshot.process.user));
    if (snapshot.problem.code != Errc::kOk || snapshot.unlisted != 0) {
      progress.holdouts.push_back(process + ": `dts stat` cannot list all its connections");
      progress.may_improve = true;
    }
    for (const stats::Connection& connection : snapshot.connections) {
      if (!stat::is_open(connection)) continue;
      const std::vector<PathInfo>& paths = connection.info.paths;
      const auto kept = std::ranges::find_if(paths, [&](const PathInfo& path) {
        return target.may_cover(path) && !holdout(connection, path).empty();
      });
      if (kept != paths.end()) {
        progress.holdouts.push_back(fmt::format("{}, peer {}: {}", process,
                                                connection.info.peer.to_string(),
                                                holdout(connection, *kept)));
        progress.may_improve |= has_other_path(connection.info, *kept);
      } else if (target.is_interface() || stat::find_path(connection, target.name()) != nullptr) {
        ++progress.off;
      } else {
        ++progress.without;
      }
    }
  }
  return progress;
}

int drain(const Arguments& arguments) {
  const std::string& path = path_operand(arguments);
  const Duration wait = arguments.duration("wait");
  const Target target(path);
  if (!target.is_interface()) check_is_known(path, arguments);
  stats::begin_drain(path).value();
  const TimePoint began = Clock::now();
  const int status = print_report(
      "drain",
      fmt::format("Draining {0} for {1}, until `dts undrain {0}`.\n", path,
                  stats::acts_for_host() ? "every process on this host" : "this user's processes"),
      0);

  DrainProgress progress;
  for (bool waits = true; waits;) {
    std::this_thread::sleep_for(kLookInterval);
    const Duration waited = Clock::now() - began;
    progress = read_drain_progress(target);
    waits = waited < kNoticeTime || (progress.may_improve && waited < wait);
  }
  std::string count =
      fmt::format("Off {}: {} of {}.\n", path, progress.off,
                  counted(progress.off + progress.holdouts.size(), "connection", "connections"));
  if (progress.without != 0) {
    count += fmt::format("Left alone, with no path of that name: {}.\n",
                         counted(progress.without, "connection", "connections"));
  }
  if (progress.holdouts.empty()) return print_report("drain", count, status);
  print_report("drain", count, kExitFailure);
  print_diagnostic(fmt::format(
      "dts drain: {} is still in use. These keep it, and will leave it as soon as they can:",
      path));
  for (std::size_t i = 0; i < std::min(progress.holdouts.size(), kHoldoutsShownMax); ++i) {
    print_diagnostic("  " + plain(progress.holdouts[i]));
  }
  if (progress.holdouts.size() > kHoldoutsShownMax)
    print_diagnostic("  `dts stat` shows the rest.");
  return kExitFailure;
}

int undrain(const Arguments& arguments) {
  const std::string& path = path_operand(arguments);
  const bool ended = stats::end_drain(path).value();
  if (stats::read_drains({}).value().contains(path)) {
    throw Exception({Errc::kNoPermission, path +
                                              " is drained for the whole host; only root, with no "
                                              "DTS_RUN_DIR, can end that"});
  }
  if (const std::vector<std::string> others = stats::find_drains(path).value(); !others.empty()) {
    throw Exception(
        {Errc::kNoPermission, plain(fmt::format("{0} is also drained in {1}; as its owner, run "
                                                "`DTS_RUN_DIR={1} dts undrain {0}`",
                                                path, others.front()))});
  }
  print_result(ended ? fmt::format("Connections return to {} after its hold-down.\n", path)
                     : fmt::format("{} was not drained.\n", path));
  return 0;
}

}  // namespace

Command drain_command() {
  return {
      .name = "drain",
      .synopsis = "PATH [OPTIONS]",
      .summary = "Move every connection off a path or a NIC, as before maintenance",
      .details =
          "PATH may also be an interface, which drains every path that runs over it.\n"
          "As root it covers every user's processes, and otherwise this user's. It also covers\n"
          "those that start later. A connection with nowhere else to go stays on PATH.\n"
          "It exits 0 once no connection uses PATH, and otherwise names those that do.",
      .operands = {"PATH"},
      .flags = {{"wait", "TIME", "the longest to wait for them to move", "30s"}},
      .examples = {"dts drain fast", "dts drain eth0"},
      .run = drain};
}

Command undrain_command() {
  return {.name = "undrain",
          .synopsis = "PATH",
          .summary = "End a drain",
          .details = "Run it as the user that began the drain.",
          .operands = {"PATH"},
          .examples = {"dts undrain fast"},
          .run = undrain};
}

}  // namespace dts::cli
