#include "tools/cli/drill/engine/run.h"

#include <unistd.h>

#include <climits>
#include <thread>

#include "tools/cli/drill/engine/fault_injector.h"
#include "tools/cli/drill/engine/plan.h"
#include "tools/cli/drill/engine/prepared_drill.h"

namespace dts::drill {
namespace {

using namespace std::chrono_literals;

// Switches carry their own times, so the tick limits only how sharply faults start and end.
constexpr Duration kTick = 25ms;
constexpr Duration kChangingTick = 5ms;
constexpr Duration kProgressInterval = 100ms;

void run_steps(TargetProcesses& processes, Evaluator& evaluator, const RunOptions& options,
               const std::atomic<bool>& stop) {
  FaultInjector injector(processes, evaluator, standby_wait(options));
  const TargetProcesses::SampleHandler on_sample = [&](pid_t pid, const control::Sample& sample) {
    evaluator.on_sample(pid, sample);
  };
  TimePoint progress_at;
  while (!evaluator.over()) {
    const TimePoint now = Clock::now();
    Result<> going = stop ? Error{Errc::kAborted, "interrupted"} : processes.sample(on_sample);
    if (going) evaluator.advance(now);
    if (going && !evaluator.over()) going = injector.update();
    if (!going) evaluator.abort(going.error().message);
    if (evaluator.over()) break;
    if (options.on_progress && now >= progress_at) {
      progress_at = now + kProgressInterval;
      options.on_progress(evaluator.outcome());
    }
    std::this_thread::sleep_until(now + (injector.is_changing() ? kChangingTick : kTick));
  }
  if (const Result<> undone = injector.withdraw(); !undone) evaluator.abort(undone.error().message);
}

}  // namespace

std::string host_name() {
  char name[HOST_NAME_MAX + 1] = {};
  return ::gethostname(name, HOST_NAME_MAX) == 0 ? name : "localhost";
}

Result<std::string> dry_run(const Scenario& scenario, const RunOptions& options,
                            const std::atomic<bool>& stop) {
  const Result<PreparedDrill> prepared = PreparedDrill::prepare(scenario, options, stop);
  if (!prepared) return prepared.error();
  return plan_of(scenario, options.time_scale, prepared->subject, prepared->connections,
                 RunKind::kDry);
}

Result<HostOutcome> run(const Scenario& scenario, const RunOptions& options,
                        const std::atomic<bool>& stop) {
  Result<PreparedDrill> prepared = PreparedDrill::prepare(scenario, options, stop);
  if (!prepared) return prepared.error();
  const std::string plan = plan_of(scenario, options.time_scale, prepared->subject,
                                   prepared->connections, RunKind::kReal);
  const Result<> go = prepared->await_go([&] {
    if (options.on_plan) options.on_plan(plan);
    return !options.on_ready || options.on_ready();
  });
  if (!go) return go.error();

  Evaluator evaluator(scenario, options.time_scale, prepared->connections,
                      {.host = host_name(), .subject = prepared->subject}, Clock::now());
  if (prepared->load) prepared->load->begin_timing();
  run_steps(*prepared->processes, evaluator, options, stop);
  prepared->processes.reset();
  if (!prepared->load) return evaluator.conclude(nullptr);
  const load::Report report = prepared->load->finish();
  return evaluator.conclude(&report);
}

}  // namespace dts::drill
