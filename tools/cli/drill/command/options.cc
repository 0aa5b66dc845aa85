#include "tools/cli/drill/command/options.h"

#include <algorithm>
#include <charconv>
#include <climits>

#include "base/text.h"
#include "tools/cli/process.h"

namespace dts::drill {
namespace {

constexpr double kTimeScaleMin = 0.01;
constexpr double kTimeScaleMax = 1000;

// Each host reads these for itself: the address, the pid and the config's path are its own.
constexpr const char* kForwarded[] = {"SCENARIO", "ADDR",       "pid",
                                      "config",   "dry-run",    "allow-interface-faults",
                                      "seed",     "time-scale", "allow-commands"};

std::vector<std::string> split_hosts(std::string_view list) {
  std::vector<std::string> hosts;
  for (std::size_t from = 0; from <= list.size();) {
    const std::size_t comma = std::min(list.find(',', from), list.size());
    hosts.emplace_back(config::trim(list.substr(from, comma - from)));
    from = comma + 1;
  }
  if (hosts.size() > kHostsMax) {
    throw cli::UsageError("--hosts: a drill takes at most " + std::to_string(kHostsMax));
  }
  return hosts;
}

}  // namespace

Scenario scenario_from(const cli::Arguments& arguments, const std::string& text) {
  std::optional<std::uint64_t> seed;
  if (arguments.has("seed")) seed = arguments.count("seed", 0, INT64_MAX);
  return parse_scenario(text, arguments.text("SCENARIO"), seed).value();
}

double time_scale_from(const cli::Arguments& arguments) {
  const std::string& text = arguments.text("time-scale");
  double scale = 0;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data(), end, scale).ptr != end ||
      !(scale >= kTimeScaleMin && scale <= kTimeScaleMax)) {
    throw cli::UsageError("--time-scale: " + config::quote(text) +
                          " is not a number from 0.01 to 1000");
  }
  return scale;
}

RunOptions options_from(const cli::Arguments& arguments) {
  RunOptions options{.time_scale = time_scale_from(arguments),
                     .allow_interface_faults = arguments.has("allow-interface-faults"),
                     .allow_commands = arguments.has("allow-commands")};
  if (arguments.has("ADDR")) options.addresses = arguments.addresses("ADDR");
  if (arguments.has("pid")) options.pid = static_cast<pid_t>(arguments.count("pid", 1, INT_MAX));
  // The host's own config does not turn a trial into something else.
  const bool is_named = arguments.has("config") || !cli::environment("DTS_CONFIG").empty();
  if (is_named || (arguments.has("ADDR") && !arguments.config_file().empty())) {
    options.config = arguments.config().value();
  }
  return options;
}

Fleet fleet_from(const cli::Arguments& arguments, const Scenario& scenario,
                 const std::string& text) {
  Fleet fleet{
      .hosts = arguments.has("hosts") ? split_hosts(arguments.text("hosts")) : scenario.hosts,
      .ssh = arguments.text("ssh"),
      .remote_dts = arguments.text("remote-dts")};
  if (const Result<> valid = check(fleet); !valid) throw cli::UsageError(valid.error().message);
  if (arguments.has("pid") && fleet.hosts.size() > 1) {
    throw cli::UsageError(
        "--pid means another process on each host; use `target: {process: NAME}` in the scenario");
  }
  for (const char* name : kForwarded) {
    if (arguments.has(name)) fleet.request[name] = arguments.text(name);
  }
  fleet.request[kScenarioText] = text;
  // Every host draws the same steps, also when the scenario leaves the seed to chance.
  if (scenario.seed) fleet.request["seed"] = std::to_string(*scenario.seed);
  return fleet;
}

cli::Arguments arguments_from(const Request& request) {
  for (const auto& [name, value] : request) {
    if (name != kScenarioText && std::ranges::count(kForwarded, name) == 0) {
      throw cli::UsageError("its dts is too old for the option " + config::quote(name));
    }
  }
  return cli::Arguments(request);
}

}  // namespace dts::drill
