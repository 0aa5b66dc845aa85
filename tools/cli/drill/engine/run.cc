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
constexpr Duration kTransitTick = 5ms;
constexpr Duration kProgressInterval = 100ms;

void perform(TargetProcesses& processes, Evaluator& evaluator, const RunOptions& options,
             const std::atomic<bool>& stop) {
  FaultInjector injector(processes, evaluator, standby_wait(options));
  const TargetProcesses::SampleHandler hear = [&](pid_t pid, const control::Sample& sample) {
    evaluator.on_sample(pid, sample);
  };
  TimePoint progress_at;
  while (!evaluator.over()) {
    const TimePoint now = Clock::now();
    Result<> going = stop ? Error{Errc::kAborted, "interrupted"} : processes.sample(hear);
    if (going) evaluator.advance(now);
    if (going && !evaluator.over()) going = injector.update();
    if (!going) evaluator.abort(going.error().message);
    if (evaluator.over()) break;
    if (options.on_progress && now >= progress_at) {
      progress_at = now + kProgressInterval;
      options.on_progress(evaluator.outcome());
    }
    std::this_thread::sleep_until(now + (injector.in_transit() ? kTransitTick : kTick));
  }
  if (const Result<> undone = injector.withdraw(); !undone) evaluator.abort(undone.error().message);
}

}  // namespace

std::string host_name() {
  char name[HOST_NAME_MAX + 1] = {};
  return ::gethostname(name, HOST_NAME_MAX) == 0 ? name : "localhost";
}

Result<std::string> rehearse(const Scenario& scenario, const RunOptions& options,
                             const std::atomic<bool>& stop) {
  const Result<PreparedDrill> stage = PreparedDrill::prepare(scenario, options, stop);
  if (!stage) return stage.error();
  return plan_of(scenario, options.time_scale, stage->subject, stage->members, RunKind::kDry);
}

Result<HostOutcome> run(const Scenario& scenario, const RunOptions& options,
                        const std::atomic<bool>& stop) {
  Result<PreparedDrill> stage = PreparedDrill::prepare(scenario, options, stop);
  if (!stage) return stage.error();
  const std::string plan =
      plan_of(scenario, options.time_scale, stage->subject, stage->members, RunKind::kReal);
  const Result<> go = stage->await_go([&] {
    if (options.on_plan) options.on_plan(plan);
    return !options.on_ready || options.on_ready();
  });
  if (!go) return go.error();

  Evaluator evaluator(scenario, options.time_scale, stage->members,
                      {.host = host_name(), .subject = stage->subject}, Clock::now());
  if (stage->load) stage->load->begin_timing();
  perform(*stage->processes, evaluator, options, stop);
  stage->processes.reset();
  if (!stage->load) return evaluator.conclude(nullptr);
  const load::Report report = stage->load->finish();
  return evaluator.conclude(&report);
}

}  // namespace dts::drill
