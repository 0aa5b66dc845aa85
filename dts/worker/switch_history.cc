#include "dts/worker/switch_history.h"

#include <numeric>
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

bool has_failed(Cause cause) { return cause == Cause::kSilence || cause == Cause::kError; }

std::string describe_steps(const core::Session::Timeline& timeline, Cause cause, TimePoint now) {
  const auto ms = [](Duration time) { return std::chrono::duration<double>(time).count() * 1e3; };
  return (has_failed(cause)
              ? fmt::format("detect {:.2f} ms, ", ms(timeline.left_at - timeline.heard_at))
              : "") +
         fmt::format("fence {:.2f} ms, resume {:.2f} ms", ms(timeline.fenced_at - timeline.left_at),
                     ms(now - timeline.fenced_at));
}

}  // namespace

void SwitchHistory::on_running(const SessionParams& params, std::size_t index, Cause cause,
                               const core::Session& session, TimePoint now) {
  const std::vector<Path>& paths = params.paths;
  const core::Session::Timeline& timeline = session.timeline();
  if (path_ == index && cause == Cause::kAccessError) {
    left_because_.reset();
    return log::info("{}: {} was dialled again after a refused access", params.peer.to_string(),
                     paths[index].name);
  }
  reason_ = explain(paths, index, cause, session.drained());
  if (path_) {
    earlier_bytes_.resize(paths.size());
    earlier_bytes_[*path_] += bytes_since_switch(session);
    if (switches_.size() == kSwitchesKept) switches_.erase(switches_.begin());
    switches_.push_back({now, paths[*path_].name, paths[index].name, reason_,
                         now - (has_failed(cause) ? timeline.waiting_since : timeline.left_at)});
    ++switch_count_;
    log::warning("{}: switched from {} to {}: {} ({})", params.peer.to_string(), paths[*path_].name,
                 paths[index].name, reason_, describe_steps(timeline, cause, now));
  } else {
    log::info("{}: connected on {}: {}", params.peer.to_string(), paths[index].name, reason_);
  }
  path_ = index;
  left_because_.reset();
}

std::uint64_t SwitchHistory::bytes_since_switch(const core::Session& session) const {
  std::uint64_t counted = std::reduce(earlier_bytes_.begin(), earlier_bytes_.end());
  for (std::size_t index = 0; index < session.path_count(); ++index) {
    counted += session.striped_bytes(index);
  }
  return session.bytes_moved() - std::min(counted, session.bytes_moved());
}

std::string SwitchHistory::explain(const std::vector<Path>& paths, std::size_t index, Cause cause,
                                   policy::PathSet drained) const {
  if (!path_) {
    if (index == 0) return "first choice";
    const std::string problems = list_problems(paths, [&](const Path& path) {
      return &path < &paths[index] && !drained[&path - paths.data()];
    });
    return problems.empty() ? "drained: an operator has drained " + paths[0].name
                            : "fallback: " + problems;
  }
  const std::string detail = paths[*path_].name + ": " + left_because_.value_or("it was left");
  switch (cause) {
    case Cause::kSilence:
    case Cause::kError:
      return "dead path: " + detail;
    case Cause::kAccessError:
      return "refused access: " + detail;
    case Cause::kFailback:
      return "failback: " + paths[index].name + " works again";
    case Cause::kCongestion:
      return "congested path: " + paths[*path_].name + ": delay rose and goodput fell";
    case Cause::kUndo:
      return "undone: " + paths[*path_].name + " did no better";
    case Cause::kPinned:
      return "pinned by the application";
    case Cause::kPolicy:
      return "chosen by the application's policy";
    case Cause::kOperator:
      return "pinned by an operator";
    case Cause::kDrain:
      return "drained: an operator has drained " + paths[*path_].name;
    default:
      return "the peer chose it";
  }
}

ConnectionInfo SwitchHistory::describe(const SessionParams& params,
                                       const core::Session& session) const {
  using Phase = core::Session::Phase;
  ConnectionInfo info;
  info.state = session.ending()                     ? ConnectionState::kClosed
               : !path_                             ? ConnectionState::kConnecting
               : session.suspended()                ? ConnectionState::kSuspended
               : session.phase() == Phase::kRunning ? ConnectionState::kRunning
                                                    : ConnectionState::kSwitching;
  info.local = params.local;
  info.peer = params.peer;
  info.error = session.error();
  info.condition = session.condition();
  info.bytes_per_s = session.bytes_per_s();
  if (path_) info.path = params.paths[*path_].name;
  info.reason = reason_;
  info.switch_count = switch_count_;
  info.switches = switches_;
  for (std::size_t index = 0; index < params.paths.size(); ++index) {
    const Path& path = params.paths[index];
    PathInfo& described = info.paths.emplace_back(PathInfo{path.name, path.transport});
    described.is_striping = session.is_striping_over(index);
    described.share = session.share_of(index);
    described.striped_bytes = session.striped_bytes(index);
    described.bytes = described.striped_bytes +
                      (earlier_bytes_.empty() ? 0 : earlier_bytes_[index]) +
                      (path_ == index ? bytes_since_switch(session) : 0);
    described.interface = path.spec.interface.empty() ? path.interface : path.spec.interface;
    described.is_encrypted = path.is_encrypted;
    described.lacks_encryption = path.lacks_encryption();
    described.is_drained = session.drained()[index];
    if (!session.has_link(index)) {
      described.problem = path.problem;
      continue;
    }
    const bool active = session.active() != nullptr && session.active()->index == index;
    described.state = active ? PathState::kActive : PathState::kStandby;
    described.details = session.link(index)->wire->describe();
    described.round_trip = session.detector().round_trip(index);
  }
  const core::Counters counters = session.counters();
  info.operations = counters.operations;
  info.direct_bytes = counters.direct_bytes;
  info.framed_bytes = counters.framed_bytes;
  return info;
}

}  // namespace runtime
}  // namespace dts
