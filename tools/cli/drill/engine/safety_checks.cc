#include "tools/cli/drill/engine/safety_checks.h"

#include <algorithm>

#include "base/text.h"

namespace dts::drill {
namespace {

std::string_view interface_of(const Injection& injection) {
  const auto* outside = std::get_if<ExternalFaultSpec>(&injection.fault);
  return outside != nullptr ? std::string_view(outside->interface) : std::string_view();
}

bool is_blind(const Injection& injection) {
  return injection.path.empty() && interface_of(injection).empty();
}

// A path whose interface is unknown may be on the one that breaks.
bool is_refuge(const Injection& injection, const control::PathView& path) {
  if (!path.healthy) return false;
  if (is_blind(injection)) return true;
  return !strikes(injection, path) && (interface_of(injection).empty() || !path.interface.empty());
}

const TargetConnection* find_stranded(const Injection& injection,
                                      const std::vector<TargetConnection>& members,
                                      std::ptrdiff_t refuges_min) {
  const auto found = std::ranges::find_if(members, [&](const TargetConnection& member) {
    if (!injection.path.empty() && !member.has_path(injection.path)) return false;
    return std::ranges::count_if(member.view.paths, [&](const control::PathView& path) {
             return is_refuge(injection, path);
           }) < refuges_min;
  });
  return found == members.end() ? nullptr : &*found;
}

// Such as "4242 to 192.0.2.1:7471 (fast on eth0: healthy; spare: not ready)".
std::string with_paths(const TargetConnection& member) {
  std::string paths;
  for (const control::PathView& path : member.view.paths) {
    paths += (paths.empty() ? "" : "; ") + config::excerpt(path.name);
    if (!path.interface.empty()) paths += " on " + config::excerpt(path.interface);
    paths += path.healthy ? ": healthy" : ": not ready";
  }
  return member.label() + " (" + paths + ")";
}

}  // namespace

bool strikes(const Injection& injection, const control::PathView& path) {
  if (!injection.path.empty()) return path.name == injection.path;
  return is_blind(injection) || path.interface == interface_of(injection);
}

bool strikes(const Injection& injection, const TargetConnection& member) {
  return std::ranges::any_of(member.view.paths, [&](const control::PathView& path) {
    return path.name == member.view.path && strikes(injection, path);
  });
}

Result<> check_path_names(const Scenario& scenario, const std::vector<TargetConnection>& members) {
  const std::vector<std::string> names = paths_of(members);
  const auto check_name = [&](const std::string& name, const Place& place) -> Result<> {
    if (name.empty() || std::ranges::count(names, name) != 0) return {};
    std::string known;
    for (const std::string& each : names) known += (known.empty() ? "" : ", ") + each;
    return place.blame("no connection has a path named " + config::quote(name) + "; they have " +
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

Result<> check_way_out(const Injection& injection, const std::vector<TargetConnection>& members) {
  const TargetConnection* stranded = find_stranded(injection, members, is_blind(injection) ? 2 : 1);
  if (stranded == nullptr) return {};
  return Error{Errc::kNoPath, describe(injection) + " would break the last healthy path of " +
                                  with_paths(*stranded)};
}

Result<> check_still_safe(const Injection& injection,
                          const std::vector<TargetConnection>& members) {
  const TargetConnection* stranded = find_stranded(injection, members, 1);
  if (stranded == nullptr) return {};
  return Error{Errc::kNoPath,
               describe(injection) + " is on the last healthy path of " + with_paths(*stranded)};
}

}  // namespace dts::drill
