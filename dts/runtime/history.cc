#include "dts/runtime/history.h"

#include "base/log.h"

namespace dts {

std::string_view to_string(ConnectionState state) {
  switch (state) {
    case ConnectionState::kConnecting:
      return "connecting";
    case ConnectionState::kRunning:
      return "running";
    case ConnectionState::kSwitching:
      return "switching";
    case ConnectionState::kSuspended:
      return "suspended";
    case ConnectionState::kClosed:
      return "closed";
  }
  return "unknown";
}

std::string_view to_string(PathState state) {
  switch (state) {
    case PathState::kDown:
      return "down";
    case PathState::kStandby:
      return "standby";
    case PathState::kActive:
      return "active";
  }
  return "unknown";
}

namespace runtime {

using policy::Cause;

void History::on_running(const Agreement& agreement, std::size_t path, Cause cause, TimePoint now) {
  const std::vector<Route>& routes = agreement.routes;
  reason_ = explain(routes, path, cause);
  if (path_) {
    if (switches_.size() == kSwitchesKept) switches_.erase(switches_.begin());
    switches_.push_back({now, routes[*path_].name, routes[path].name, reason_});
    ++switch_count_;
    log::warning("{}: switched from {} to {}: {}", agreement.peer.to_string(), routes[*path_].name,
                 routes[path].name, reason_);
  } else {
    log::info("{}: connected on {}: {}", agreement.peer.to_string(), routes[path].name, reason_);
  }
  path_ = path;
  left_because_.reset();
}

std::string History::explain(const std::vector<Route>& routes, std::size_t path,
                             Cause cause) const {
  if (!path_) {
    if (path == 0) return "first choice";
    return "fallback: " +
           list_problems(routes, [&](const Route& route) { return &route < &routes[path]; });
  }
  const std::string detail = routes[*path_].name + ": " + left_because_.value_or("it was left");
  switch (cause) {
    case Cause::kSilence:
    case Cause::kError:
      return "dead path: " + detail;
    case Cause::kAccessError:
      return "refused access: " + detail;
    case Cause::kFailback:
      return "failback: " + routes[path].name + " works again";
    default:
      return "the peer chose it";
  }
}

void History::describe(const std::vector<Route>& routes, ConnectionInfo& info) const {
  if (path_) info.path = routes[*path_].name;
  info.reason = reason_;
  info.switch_count = switch_count_;
  info.switches = switches_;
}

}  // namespace runtime
}  // namespace dts
