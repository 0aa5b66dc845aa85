#include "tools/cli/drill/engine/run.h"

#include <unistd.h>

#include <climits>
#include <thread>

#include "tools/cli/drill/engine/plan.h"
#include "tools/cli/drill/engine/saboteur.h"
#include "tools/cli/drill/engine/stage.h"

namespace dts::drill {
namespace {

using namespace std::chrono_literals;

// Switches carry their own times, so the tick limits only how sharply faults start and end.
constexpr Duration kTick = 25ms;
constexpr Duration kTransitTick = 5ms;
constexpr Duration kProgressInterval = 100ms;

void perform(Crew& crew, Judge& judge, const RunOptions& options, const std::atomic<bool>& stop) {
  Saboteur saboteur(crew, judge, standby_wait(options));
  const Crew::SampleHandler hear = [&](pid_t pid, const control::Sample& sample) {
    judge.on_sample(pid, sample);
  };
  TimePoint progress_at;
  while (!judge.over()) {
    const TimePoint now = Clock::now();
    Result<> going = stop ? Error{Errc::kAborted, "interrupted"} : crew.sample(hear);
    if (going) judge.advance(now);
    if (going && !judge.over()) going = saboteur.update();
    if (!going) judge.abort(going.error().message);
    if (judge.over()) break;
    if (options.on_progress && now >= progress_at) {
      progress_at = now + kProgressInterval;
      options.on_progress(judge.outcome());
    }
    std::this_thread::sleep_until(now + (saboteur.in_transit() ? kTransitTick : kTick));
  }
  if (const Result<> undone = saboteur.withdraw(); !undone) judge.abort(undone.error().message);
}

}  // namespace

std::string host_name() {
  char name[HOST_NAME_MAX + 1] = {};
  return ::gethostname(name, HOST_NAME_MAX) == 0 ? name : "localhost";
}

Result<std::string> rehearse(const Scenario& scenario, const RunOptions& options,
                             const std::atomic<bool>& stop) {
  const Result<Stage> stage = Stage::prepare(scenario, options, stop);
  if (!stage) return stage.error();
  return plan_of(scenario, options.time_scale, stage->subject, stage->members, RunKind::kDry);
}

Result<HostOutcome> run(const Scenario& scenario, const RunOptions& options,
                        const std::atomic<bool>& stop) {
  Result<Stage> stage = Stage::prepare(scenario, options, stop);
  if (!stage) return stage.error();
  const std::string plan =
      plan_of(scenario, options.time_scale, stage->subject, stage->members, RunKind::kReal);
  const Result<> go = stage->await_go([&] {
    if (options.on_plan) options.on_plan(plan);
    return !options.on_ready || options.on_ready();
  });
  if (!go) return go.error();

  Judge judge(scenario, options.time_scale, stage->members,
              {.host = host_name(), .subject = stage->subject}, Clock::now());
  if (stage->load) stage->load->begin_timing();
  perform(*stage->crew, judge, options, stop);
  stage->crew.reset();
  if (!stage->load) return judge.conclude(nullptr);
  const load::Report report = stage->load->finish();
  return judge.conclude(&report);
}

}  // namespace dts::drill
