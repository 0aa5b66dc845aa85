#include "tools/cli/drill/engine/prepared_drill.h"

#include <algorithm>
#include <thread>

#include "tools/cli/drill/engine/safety_checks.h"

namespace dts::drill {
namespace {

using namespace std::chrono_literals;

constexpr Duration kPollInterval = 20ms;
constexpr Duration kRenewInterval = 200ms;

Duration scaled_timeout(Duration usual, Duration most, const RunOptions& options) {
  return std::clamp(scaled(usual, options.time_scale), usual, most);
}

Result<> check_external_faults(const Scenario& scenario, const RunOptions& options) {
  // Each distinct fault is checked once: random steps repeat faults, and a check may run programs.
  std::set<std::string> checked;
  for (const Step& step : scenario.steps) {
    const auto* fault = step.inject ? std::get_if<ExternalFaultSpec>(&step.inject->fault) : nullptr;
    if (fault == nullptr) continue;
    const std::string commands = fault->break_command + '\0' + fault->repair_command;
    if (!checked.insert(describe(*step.inject) + commands).second) continue;
    const bool command = fault->kind == ExternalFaultSpec::Kind::kCommand;
    const std::string& place = step.inject->place.prefix;
    if (command && !options.allow_commands) {
      return Error{Errc::kNoPermission,
                   place + "the step runs shell commands; read them, and pass --allow-commands"};
    }
    if (!command && !options.allow_interface_faults) {
      return Error{Errc::kNoPermission,
                   place + "the fault hits all traffic on it; pass --allow-interface-faults"};
    }
    if (const Result<> able = check(*fault); !able) {
      return Error{able.code(), place + able.error().message};
    }
  }
  return {};
}

std::optional<LiveTarget> target_of(const Scenario& scenario, const RunOptions& options) {
  const auto* written = std::get_if<LiveTarget>(&scenario.subject);
  if (written == nullptr && !options.pid) return std::nullopt;
  LiveTarget target = written != nullptr ? *written : LiveTarget{};
  if (options.pid) {
    // `connections_max` and `peer` still apply, since they only narrow the match.
    target.process.clear();
    target.pid = options.pid;
    target.place = {"--pid: "};
  }
  return target;
}

bool is_settled(const TargetConnection& connection) {
  const std::vector<control::PathView>& paths = connection.view.paths;
  return std::ranges::all_of(paths, &control::PathView::healthy) &&
         (paths.empty() || paths.front().name == connection.view.path);
}

Result<> refresh(PreparedDrill& prepared) {
  Result<std::vector<TargetConnection>> connections = prepared.processes->connections();
  if (!connections) return connections.error();
  if (connections->empty()) {
    return Error{Errc::kClosed, "every connection ended before the drill began"};
  }
  prepared.connections = std::move(*connections);
  return {};
}

Result<> check_connections(PreparedDrill& prepared, const Scenario& scenario,
                           const RunOptions& options, const std::atomic<bool>& stop) {
  if (Result<> fresh = refresh(prepared); !fresh) return fresh;
  if (Result<> named = check_path_names(scenario, prepared.connections); !named) return named;
  // A load that has just connected is still dialling its standbys.
  const TimePoint deadline = Clock::now() + standby_wait(options);
  while (prepared.load && !std::ranges::all_of(prepared.connections, is_settled) &&
         Clock::now() < deadline) {
    if (stop) return Error{Errc::kAborted, "interrupted before the drill began"};
    std::this_thread::sleep_for(kPollInterval);
    if (Result<> fresh = refresh(prepared); !fresh) return fresh;
  }
  for (const Step& step : scenario.steps) {
    if (!step.inject) continue;
    if (const Result<> safe = check_safe_to_inject(*step.inject, prepared.connections); !safe) {
      return Error{safe.code(), step.inject->place.prefix + safe.error().message};
    }
  }
  return {};
}

}  // namespace

Duration standby_wait(const RunOptions& options) { return scaled_timeout(3s, 30s, options); }

Result<PreparedDrill> PreparedDrill::prepare(const Scenario& scenario, const RunOptions& options,
                                             const std::atomic<bool>& stop) {
  if (Result<> allowed = check_external_faults(scenario, options); !allowed) return allowed.error();

  PreparedDrill prepared;
  const std::optional<LiveTarget> target = target_of(scenario, options);
  if (target && !options.addresses.empty()) {
    return target->place.error("a live target takes no ADDR, which is for the drill's own load");
  }
  if (!target) {
    auto running = RunningLoad::start(std::get<OwnLoad>(scenario.subject), options, stop);
    if (!running) return running.error();
    prepared.load = std::move(*running);
  }
  const Duration timeout = scaled_timeout(2s, 10s, options);
  Result<TargetProcesses> processes =
      target ? TargetProcesses::of_target(*target, timeout)
             : TargetProcesses::of_own_load(prepared.load->peer(), timeout);
  if (!processes) return processes.error();
  prepared.processes.emplace(std::move(*processes));
  prepared.subject = target ? prepared.processes->description() : prepared.load->description();

  // A live target is enlisted before its paths are checked, because "another drill is running" is a
  // better error than the unhealthy path which that drill causes. The drill's own load is enlisted
  // afterwards, because waiting for its standbys may take longer than a lease lasts.
  Result<> ready = target ? prepared.processes->enlist(scenario.name) : Result<>();
  if (ready) ready = check_connections(prepared, scenario, options, stop);
  if (ready && !target) ready = prepared.processes->enlist(scenario.name);
  if (!ready) return ready.error();
  return prepared;
}

Result<> PreparedDrill::await_go(const std::function<bool()>& ask) {
  const auto renew = [this] { return processes->sample([](pid_t, const control::Sample&) {}); };
  std::future<Result<>> renewer;
  bool go = false;
  {
    std::promise<void> waiting;  // Destroying it, even by an exception, stops the renewer.
    renewer = std::async(std::launch::async, [&renew, done = waiting.get_future()] {
      Result<> held;
      while (held && done.wait_for(kRenewInterval) == std::future_status::timeout) held = renew();
      return held;
    });
    go = ask();
  }
  if (Result<> held = renewer.get(); !held) return held;
  if (!go) return Error{Errc::kAborted, "the drill was called off before it began"};
  // Discard the samples so far, which predate the drill, and only then list the connections. In the
  // other order, a switch between the two calls would be missed.
  if (Result<> held = renew(); !held) return held;
  return refresh(*this);
}

}  // namespace dts::drill
