#include "tools/cli/drill/engine/evaluator.h"

#include <gtest/gtest.h>

#include "tools/cli/drill/engine/safety_checks.h"

namespace dts::drill {
namespace {

using namespace std::chrono_literals;
using State = Check::State;

constexpr pid_t kPid = 42;
constexpr char kThereAndBack[] = R"(steps:
  - inject: {fault: blackhole, path: fast, for: 1s}
    expect: {path: spare, within: 100ms}
  - expect: {path: fast, within: 2s}
)";

TargetConnection connection(std::uint64_t id,
                            std::vector<control::PathView> paths = {{"fast", "eth0", true},
                                                                    {"spare", "eth1", true}}) {
  return {kPid, {{0, id}, "192.0.2.1:7471", "fast", std::move(paths)}};
}

// Plays the runner and the process, on a clock that moves 50 ms a sample.
class Evaluation : public testing::Test {
 protected:
  // Returns as the first step begins.
  void begin(const std::string& text, double time_scale = 1, std::uint64_t connection_count = 1) {
    evaluator.reset();
    broken = false;
    scenario = parse_scenario(text, "s.yaml").value();
    std::vector<TargetConnection> connections;
    for (std::uint64_t id = 0; id < connection_count; ++id) connections.push_back(connection(id));
    evaluator.emplace(scenario, time_scale, connections, HostOutcome{}, now);
    run_for(Evaluator::kMargin);
  }

  void run_for(Duration time) {
    for (const TimePoint end = now + time; now < end && !evaluator->over();) {
      now += 50ms;
      next.operations = busy ? 10 : 0;
      evaluator->on_sample(kPid, std::exchange(next, {}));
      evaluator->advance(now);
      if (evaluator->over() || broken == (evaluator->wanted() != nullptr)) continue;
      broken = !broken;
      if (broken) {
        evaluator->on_breaking(now);
        evaluator->on_broken(now);
      } else {
        evaluator->on_repaired(now);
      }
    }
  }

  void move(const std::string& to, Duration from_now, std::uint64_t id = 0) {
    next.switches.push_back({{0, id}, now + from_now, "", to, "dead path"});
    ++next.switch_count;
  }

  void fail_over_and_back(Duration after) {
    next.hits = busy ? 1 : 0;
    run_for(after - after % 50ms);
    move("spare", after % 50ms);
    run_for(1500ms);
    move("fast", 1ms);
  }

  Verdict verdict(const load::Report* report = nullptr) {
    run_for(1h);
    outcome = evaluator->conclude(report);
    return outcome.verdict;
  }
  const Check& expectation(std::size_t step) { return outcome.steps[step].checks.back(); }

  Scenario scenario;
  std::optional<Evaluator> evaluator;
  TimePoint now = TimePoint(1h);
  control::Sample next;
  bool busy = true;
  bool broken = false;
  HostOutcome outcome;
};

TEST_F(Evaluation, MeasuresFromTheSwitchAndNotFromTheSample) {
  begin(kThereAndBack);
  fail_over_and_back(16ms);
  EXPECT_EQ(verdict(), Verdict::kPass);
  EXPECT_EQ(expectation(0).measured, "after 16 ms");
  EXPECT_EQ(outcome.faults.at(0).from, 500ms);
  EXPECT_EQ(outcome.faults[0].until, 1500ms);
  EXPECT_EQ(outcome.switches.at(0).at, 516ms);
  EXPECT_FALSE(outcome.integrity);
}

TEST_F(Evaluation, ALateSwitchFailsUnlessTheScaleAllowsIt) {
  begin(kThereAndBack);
  fail_over_and_back(101ms);
  EXPECT_EQ(verdict(), Verdict::kFail);
  EXPECT_EQ(outcome.reason,
            "step 1, blackhole on fast for 1s: expected on spare within 100 ms; measured: after "
            "101 ms");
  begin(kThereAndBack, 2);
  fail_over_and_back(101ms);
  EXPECT_EQ(verdict(), Verdict::kPass);
}

TEST_F(Evaluation, EveryConnectionMustMove) {
  begin(kThereAndBack, 1, 2);
  fail_over_and_back(16ms);
  EXPECT_EQ(verdict(), Verdict::kFail);
  EXPECT_EQ(expectation(0).measured, "1 connection still on fast");
}

TEST_F(Evaluation, AStayBetweenTwoSamplesCounts) {
  begin(kThereAndBack);
  next.hits = 1;
  move("spare", 10ms);
  move("fast", 20ms);
  EXPECT_EQ(verdict(), Verdict::kPass);
}

TEST_F(Evaluation, AFaultThatHitsNothingProvesNothing) {
  busy = false;
  begin(kThereAndBack);
  EXPECT_EQ(verdict(), Verdict::kInconclusive);
  EXPECT_EQ(expectation(0).state, State::kUnproven);  // Missed, but for no fault of its own.
  EXPECT_EQ(expectation(1).state, State::kUnproven);  // Met, but it never left.

  begin(kThereAndBack);
  fail_over_and_back(16ms);  // A probe found it.
  EXPECT_EQ(verdict(), Verdict::kInconclusive);
}

TEST_F(Evaluation, ThoseThatAreThereAlreadyMustStay) {
  const std::string text = R"(steps:
  - inject: {fault: delay, delay: 1ms, path: fast, for: 1s}
    expect: {path: fast, within: 1ms})";
  begin(text);
  next.hits = 1;
  EXPECT_EQ(verdict(), Verdict::kPass);
  begin(text);
  fail_over_and_back(600ms);
  EXPECT_EQ(verdict(), Verdict::kFail);
  EXPECT_EQ(expectation(0).measured, "left it after 600 ms");
}

TEST_F(Evaluation, AnExternalFaultHitsOnlyABusyConnectionOnItsInterface) {
  const auto down = [&](const std::string& interface) {
    begin("steps: [inject: {fault: link_down, for: 1s, interface: " + interface + "}]");
    return verdict();
  };
  EXPECT_EQ(down("eth0"), Verdict::kPass);
  EXPECT_EQ(down("eth1"), Verdict::kInconclusive);
  busy = false;
  EXPECT_EQ(down("eth0"), Verdict::kInconclusive);
}

TEST_F(Evaluation, AScaledBoundThatOutlastsItsFaultPassesNoOneWhoSitsItOut) {
  begin(kThereAndBack, 20);
  next.hits = 1;
  EXPECT_EQ(verdict(), Verdict::kInconclusive);
  EXPECT_TRUE(outcome.reason.ends_with("the fault ended before the bound")) << outcome.reason;

  for (const Duration stall : {300ms, 990ms}) {
    begin("steps: [inject: {fault: blackhole, path: fast, for: 1s}]\npass_if: {stall_max: 100ms}",
          20);
    next = {.stall_max = stall, .hits = 1};
    EXPECT_EQ(verdict(), stall == 300ms ? Verdict::kPass : Verdict::kInconclusive);
  }
}

TEST_F(Evaluation, SwitchesAreCountedForEachConnection) {
  for (const std::uint64_t second : {1, 0}) {
    begin("steps: [wait: 1s]\npass_if: {switches_max: 1}", 1, 2);
    move("spare", 1ms, 0);
    move("spare", 2ms, second);
    EXPECT_EQ(verdict(), second == 1 ? Verdict::kPass : Verdict::kFail);
  }
}

TEST_F(Evaluation, TheLoadsOwnStallCounts) {
  begin("steps: [wait: 1s]\npass_if: {stall_max: 100ms}");
  const load::Report report{.ops = 1, .stall_max = 101ms};
  EXPECT_EQ(verdict(&report), Verdict::kFail);
  EXPECT_TRUE(outcome.integrity);
}

TEST_F(Evaluation, AStallOrARescueAbortsAndWithdrawsTheFault) {
  for (const control::Sample& sample :
       {control::Sample{.stall_max = 3s}, control::Sample{.rescue = "no healthy path"}}) {
    begin(std::string(kThereAndBack) + "abort_if: {stall_over: 2s}\npass_if: {stall_max: 1s}");
    next = sample;
    run_for(50ms);
    EXPECT_EQ(evaluator->wanted(), nullptr);
    EXPECT_EQ(verdict(), Verdict::kAborted);
    EXPECT_EQ(expectation(1).state, State::kNotRun);
  }
}

TEST_F(Evaluation, DamageFailsEvenAnAbortedDrill) {
  for (const load::Faults& faults : {load::Faults{.corrupt = 1}, load::Faults{.reordered = 1}}) {
    begin(kThereAndBack);
    evaluator->abort("interrupted");
    const load::Report report{.ops = 1, .faults = faults};
    EXPECT_EQ(verdict(&report), Verdict::kFail);
  }
}

TEST_F(Evaluation, CountsAreGivenOnlyIfTheyWereChecked) {
  begin("load: {verify: no}\nsteps: [wait: 1s]");
  load::Report report{.ops = 1};
  EXPECT_EQ(verdict(&report), Verdict::kPass);
  EXPECT_FALSE(outcome.integrity);
  begin("steps: [wait: 1s]");
  report.errors = 1;
  EXPECT_EQ(verdict(&report), Verdict::kFail);
  EXPECT_FALSE(outcome.integrity);
}

TEST_F(Evaluation, ABrokenConnectionFailsButAClosedOneDoesNot) {
  const auto end_one = [&](const std::string& rules, const std::string& error,
                           int connection_count) {
    begin("steps: [wait: 1s]\n" + rules, 1, connection_count);
    next.ends.push_back({{0, 0}, now, error});
    return verdict();
  };
  EXPECT_EQ(end_one("", "", 2), Verdict::kPass);
  EXPECT_EQ(end_one("", "", 1), Verdict::kAborted);
  EXPECT_EQ(end_one("", "peer lost", 2), Verdict::kFail);
  EXPECT_EQ(end_one("", "peer lost", 1), Verdict::kFail);
  EXPECT_EQ(end_one("abort_if: {errors_over: 0}", "peer lost", 2), Verdict::kAborted);
}

TEST_F(Evaluation, ALongDrillKeepsFewPointsAndItsSpikes) {
  begin("steps: [wait: 30min]");
  next.latencies = {7ms};
  EXPECT_EQ(verdict(), Verdict::kPass);
  EXPECT_LT(outcome.points.size(), Timeline::kPointsMax);
  EXPECT_GT(outcome.points.back().at, 1798s);
  EXPECT_EQ(outcome.points.front().latency_max, 7ms);
  for (const Point& point : outcome.points) EXPECT_NEAR(point.ops_per_s, 200, 0.01);
}

TEST(SafetyChecks, NoFaultMayTakeTheLastHealthyPath) {
  const auto allows = [](const std::string& fault, const control::PathView& spare) {
    const Scenario scenario =
        parse_scenario("steps: [inject: {for: 1s, fault: " + fault + "}]", "s.yaml").value();
    return static_cast<bool>(
        check_safe_to_inject(*scenario.steps[0].inject,
                             {connection(0), connection(1, {{"fast", "eth0", true}, spare})}));
  };
  for (const char* fault :
       {"error, path: fast", "link_down, interface: eth0",
        "command, break: a, repair: b, path: fast", "command, break: a, repair: b"}) {
    EXPECT_TRUE(allows(fault, {"spare", "eth1", true})) << fault;
    EXPECT_FALSE(allows(fault, {"spare", "eth1", false})) << fault;
  }
  EXPECT_TRUE(allows("error, path: spare", {"spare", "eth1", false}));
  EXPECT_TRUE(allows("error, path: fast", {"spare", "eth0", true}));
  EXPECT_FALSE(allows("link_down, interface: eth0", {"spare", "eth0", true}));
  EXPECT_FALSE(allows("link_down, interface: eth0", {"spare", "", true}));
}

}  // namespace
}  // namespace dts::drill
