#include "tools/cli/drill/command/agent_mode.h"

#include <unistd.h>

#include "tools/cli/drill/command/exit_code.h"
#include "tools/cli/drill/command/options.h"
#include "tools/cli/drill/fleet/agent.h"

namespace dts::drill {

int run_as_agent(const std::atomic<bool>& signalled) {
  if (isatty(STDIN_FILENO) != 0) {
    throw cli::UsageError("--agent is what --hosts starts on each host, and takes no terminal");
  }
  Agent agent(signalled);
  try {
    const cli::Arguments arguments = arguments_from(agent.await_request().value());
    const Scenario scenario = scenario_from(arguments, arguments.text(kScenarioText));
    RunOptions options = options_from(arguments);
    options.on_plan = [&](const std::string& plan) { agent.send(wire::kPlan, plan); };
    if (arguments.has("dry-run")) {
      options.on_plan(dry_run(scenario, options, agent.stop()).value());
      agent.send(wire::kDryRunDone);
      return 0;
    }
    options.on_ready = [&] { return agent.await_go(); };
    options.on_progress = [&](const HostOutcome& host) { agent.send_progress(host); };
    const HostOutcome host = run(scenario, options, agent.stop()).value();
    agent.send_result(host);
    return exit_code_of(host.verdict);
  } catch (const std::exception& failure) {
    agent.send_refusal(failure.what());
    return kExitRefused;
  }
}

}  // namespace dts::drill
