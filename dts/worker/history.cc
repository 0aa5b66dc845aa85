#include "dts/worker/history.h"

#include <utility>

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

std::string_view to_string(Condition condition) {
  switch (condition) {
    case Condition::kHealthy:
      return "healthy";
    case Condition::kCongestedPath:
      return "congested path";
    case Condition::kSlowReceiver:
      return "slow receiver";
    case Condition::kPausedPeer:
      return "paused peer";
    case Condition::kUnreachable:
      return "unreachable";
    case Condition::kDeadPeer:
      return "dead peer";
  }
  return "unknown";
}

namespace runtime {

using policy::Cause;

namespace {

std::string describe_steps(const core::Session::Timeline& timeline, Cause cause, TimePoint now) {
  const auto ms = [](Duration time) { return std::chrono::duration<double>(time).count() * 1e3; };
  const bool failed = cause == Cause::kSilence || cause == Cause::kError;
  return (failed ? fmt::format("detect {:.2f} ms, ", ms(timeline.left_at - timeline.heard_at))
                 : "") +
         fmt::format("fence {:.2f} ms, resume {:.2f} ms", ms(timeline.fenced_at - timeline.left_at),
                     ms(now - timeline.fenced_at));
}

}  // namespace

void History::on_running(const Agreement& agreement, std::size_t path, Cause cause,
                         const core::Session::Timeline& timeline, TimePoint now) {
  const std::vector<Route>& routes = agreement.routes;
  if (path_ == path && cause == Cause::kAccessError) {
    left_because_.reset();
    return log::info("{}: {} was dialled again after a refused access", agreement.peer.to_string(),
                     routes[path].name);
  }
  reason_ = explain(routes, path, cause);
  if (path_) {
    if (switches_.size() == kSwitchesKept) switches_.erase(switches_.begin());
    switches_.push_back({now, routes[*path_].name, routes[path].name, reason_});
    ++switch_count_;
    log::warning("{}: switched from {} to {}: {} ({})", agreement.peer.to_string(),
                 routes[*path_].name, routes[path].name, reason_,
                 describe_steps(timeline, cause, now));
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
    case Cause::kCongestion:
      return "congested path: " + routes[*path_].name + ": delay rose and goodput fell";
    case Cause::kUndo:
      return "undone: " + routes[*path_].name + " did no better";
    case Cause::kPinned:
      return "pinned by the application";
    case Cause::kPolicy:
      return "chosen by the application's policy";
    case Cause::kOperator:
      return "pinned by an operator";
    default:
      return "the peer chose it";
  }
}

ConnectionInfo History::describe(const Agreement& agreement, const core::Session& session) const {
  using Phase = core::Session::Phase;
  ConnectionInfo info;
  info.state = session.ending()                     ? ConnectionState::kClosed
               : !path_                             ? ConnectionState::kConnecting
               : session.suspended()                ? ConnectionState::kSuspended
               : session.phase() == Phase::kRunning ? ConnectionState::kRunning
                                                    : ConnectionState::kSwitching;
  info.local = agreement.local;
  info.peer = agreement.peer;
  info.error = session.error();
  info.condition = session.condition();
  info.bytes_per_s = session.bytes_per_s();
  if (path_) info.path = agreement.routes[*path_].name;
  info.reason = reason_;
  info.switch_count = switch_count_;
  info.switches = switches_;
  for (std::size_t path = 0; path < agreement.routes.size(); ++path) {
    const Route& route = agreement.routes[path];
    PathInfo& described = info.paths.emplace_back(PathInfo{route.name, route.transport});
    if (!session.has_link(path)) {
      described.problem = route.problem;
      continue;
    }
    const bool active = session.active() != nullptr && session.active()->index == path;
    described.state = active ? PathState::kActive : PathState::kStandby;
    described.details = session.link(path)->path->describe();
    described.round_trip = session.health().round_trip(path);
  }
  const core::Counters counters = session.counters();
  info.operations = counters.operations;
  info.direct_bytes = counters.direct_bytes;
  info.framed_bytes = counters.framed_bytes;
  return info;
}

}  // namespace runtime
}  // namespace dts
