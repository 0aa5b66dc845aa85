#include "tools/cli/drill/engine/safety_checks.h"

#include <algorithm>

#include "base/text.h"

namespace dts::drill {
namespace {

std::string_view interface_of(const Injection& injection) {
  const auto* external = std::get_if<ExternalFaultSpec>(&injection.fault);
  return external != nullptr ? std::string_view(external->interface) : std::string_view();
}

bool has_unknown_scope(const Injection& injection) {
  return injection.path.empty() && interface_of(injection).empty();
}

// Whether the path is healthy and should stay so during the fault. A path whose interface is
// unknown does not count, because it may be on the interface that breaks.
bool survives(const Injection& injection, const control::PathView& path) {
  if (!path.healthy) return false;
  if (has_unknown_scope(injection)) return true;
  return !affects(injection, path) && (interface_of(injection).empty() || !path.interface.empty());
}

const TargetConnection* find_stranded(const Injection& injection,
                                      const std::vector<TargetConnection>& connections,
                                      std::ptrdiff_t survivors_min) {
  const auto found = std::ranges::find_if(connections, [&](const TargetConnection& connection) {
    if (!injection.path.empty() && !connection.has_path(injection.path)) return false;
    return std::ranges::count_if(connection.view.paths, [&](const control::PathView& path) {
             return survives(injection, path);
           }) < survivors_min;
  });
  return found == connections.end() ? nullptr : &*found;
}

// Such as "4242 to 192.0.2.1:7471 (fast on eth0: healthy; spare: not ready)".
std::string with_paths(const TargetConnection& connection) {
  std::string paths;
  for (const control::PathView& path : connection.view.paths) {
    paths += (paths.empty() ? "" : "; ") + config::excerpt(path.name);
    if (!path.interface.empty()) paths += " on " + config::excerpt(path.interface);
    paths += path.healthy ? ": healthy" : ": not ready";
  }
  return connection.label() + " (" + paths + ")";
}

}  // namespace

bool affects(const Injection& injection, const control::PathView& path) {
  if (!injection.path.empty()) return path.name == injection.path;
  return has_unknown_scope(injection) || path.interface == interface_of(injection);
}

bool affects(const Injection& injection, const TargetConnection& connection) {
  return std::ranges::any_of(connection.view.paths, [&](const control::PathView& path) {
    return path.name == connection.view.path && affects(injection, path);
  });
}

Result<> check_path_names(const Scenario& scenario,
                          const std::vector<TargetConnection>& connections) {
  const std::vector<std::string> names = paths_of(connections);
  const auto check_name = [&](const std::string& name, const Place& place) -> Result<> {
    if (name.empty() || std::ranges::count(names, name) != 0) return {};
    std::string known;
    for (const std::string& each : names) known += (known.empty() ? "" : ", ") + each;
    return place.error("no connection has a path named " + config::quote(name) + "; they have " +
                       known);
  };
  for (const Step& step : scenario.steps) {
    if (step.inject) {
      if (auto named = check_name(step.inject->path, step.inject->place); !named) return named;
    }
    if (step.expect) {
      if (auto named = check_name(step.expect->path, step.expect->place); !named) return named;
    }
  }
  return {};
}

// A command that names no path may break any one of them, so each connection then needs two.
Result<> check_safe_to_inject(const Injection& injection,
                              const std::vector<TargetConnection>& connections) {
  const TargetConnection* stranded =
      find_stranded(injection, connections, has_unknown_scope(injection) ? 2 : 1);
  if (stranded == nullptr) return {};
  return Error{Errc::kNoPath, describe(injection) + " would break the last healthy path of " +
                                  with_paths(*stranded)};
}

Result<> check_still_safe(const Injection& injection,
                          const std::vector<TargetConnection>& connections) {
  const TargetConnection* stranded = find_stranded(injection, connections, 1);
  if (stranded == nullptr) return {};
  return Error{Errc::kNoPath,
               describe(injection) + " is on the last healthy path of " + with_paths(*stranded)};
}

}  // namespace dts::drill
