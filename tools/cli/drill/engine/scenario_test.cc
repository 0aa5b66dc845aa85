#include "tools/cli/drill/engine/scenario.h"

#include <glob.h>
#include <gtest/gtest.h>

#include <fstream>
#include <set>
#include <sstream>

namespace dts::drill {
namespace {

using namespace std::chrono_literals;

Scenario parse(const std::string& text, std::optional<std::uint64_t> seed = {}) {
  return parse_scenario(text, "dir/s.yaml", seed).value();
}

std::string actions(const Scenario& scenario) {
  std::string all;
  for (const Step& step : scenario.steps) all += describe(step) + '\n';
  return all;
}

TEST(Scenario, ReadsEveryPart) {
  const Scenario scenario = parse(R"(
name: roce-blackhole
load: {op: mixed, verify: true}      # or a live service
steps:
  - inject: {fault: blackhole, path: fast, for: 10s}
    expect: {path: spare, within: 100ms}
  - expect: {path: fast, within: 30s}
abort_if: {stall_over: 2s}
pass_if: {stall_max: 150ms, switches_max: 2}
)");
  EXPECT_EQ(scenario.name, "roce-blackhole");
  EXPECT_EQ(actions(scenario), "blackhole on fast for 10s\nwait for fast\n");
  EXPECT_EQ(scenario.steps[0].expect->within, 100ms);
  EXPECT_EQ(scenario.steps[1].expect->place.error("no").message,
            "dir/s.yaml:7: steps[1].expect.path: no");
  EXPECT_EQ(scenario.abort_if.stall_over, 2s);
  EXPECT_EQ(scenario.pass_if.stall_max, 150ms);
  EXPECT_EQ(scenario.pass_if.switches_max, 2);
  EXPECT_FALSE(scenario.seed);
}

TEST(Scenario, DefaultsToAVerifiedLoadAndAModestCap) {
  const Scenario own = parse("steps: [wait: 1s]");
  EXPECT_EQ(own.name, "s");
  EXPECT_TRUE(std::get<OwnLoad>(own.subject).workload.verify);

  const Scenario live =
      parse("target: {process: db, peer: '[2001:db8::1]:9'}\nhosts: [a, me@b]\nsteps: [wait: 1s]");
  const auto& target = std::get<LiveTarget>(live.subject);
  EXPECT_EQ(target.connections_max, 16);
  EXPECT_EQ(target.peer.port(), 9);
  EXPECT_EQ(live.hosts, (std::vector<std::string>{"a", "me@b"}));
}

TEST(Scenario, ReadsEveryFault) {
  EXPECT_EQ(actions(parse(R"(steps:
  - inject: {fault: error, path: a, for: 1s}
  - inject: {fault: drop_acks, path: a, for: 1s}
  - inject: {fault: delay, path: a, delay: 5ms, for: 1s}
  - inject: {fault: throttle, path: a, rate: 1 MiB/s, for: 1s}
  - inject: {fault: flap, path: a, down: 1ms, up: 2ms, for: 1s}
  - inject: {fault: link_down, interface: eth0, for: 1s}
  - inject: {fault: netem, interface: eth0, delay: 2ms, jitter: 1ms, loss: 0.5%, rate: 8mbit, for: 1s}
  - inject: {fault: command, break: secret, repair: secret, path: a, for: 1s}
)")),
            R"(error on a for 1s
drop_acks on a for 1s
delay on a (5ms) for 1s
throttle on a (1MiB/s) for 1s
flap on a (1ms down, 2ms up) for 1s
link_down on eth0 for 1s
netem on eth0 (delay 2ms, jitter 1ms, loss 0.5%, rate 8Mbit/s) for 1s
command on a for 1s
)");
}

TEST(Scenario, ASeedAlwaysDrawsTheSameSteps) {
  const std::string text = R"(seed: 5
steps:
  - random:
      rounds: 3
      pick:
        - inject: {fault: blackhole, path: a, for: 1s..2s}
        - inject: {fault: error, path: a, for: 3s .. 4s}
      then: [wait: 1ms..9ms]
)";
  // People keep seeds, so this text must never need to change.
  EXPECT_EQ(actions(parse(text)), R"(blackhole on a for 1257ms
wait 9ms
error on a for 3213ms
wait 5ms
error on a for 3722ms
wait 2ms
)");
  EXPECT_EQ(parse(text).seed, 5);
  EXPECT_EQ(parse(text, 6).seed, 6);
  std::set<std::string> drawn;
  for (std::uint64_t seed = 0; seed < 20; ++seed) drawn.insert(actions(parse(text, seed)));
  EXPECT_EQ(drawn.size(), 20);
}

TEST(Scenario, OneMeaningHasManySpellings) {
  for (const char* text : {
           "load: {size: 64KiB, verify: false}\nsteps:\n"
           "- inject: {fault: error, path: a, for: 10ms}\n- wait: 10ms\n",
           "\xef\xbb\xbfLoad: {SIZE: 64k, Verify: No}\r\nSteps:\r\n"
           "- Inject: {Fault: ERROR, Path: a, For: &short 10 ms}\r\n- WAIT: *short\r\n",
       }) {
    const Scenario scenario = parse(text);
    EXPECT_EQ(actions(scenario), "error on a for 10ms\nwait 10ms\n") << text;
    EXPECT_EQ(std::get<OwnLoad>(scenario.subject).workload.size, 64 << 10) << text;
    EXPECT_FALSE(std::get<OwnLoad>(scenario.subject).workload.verify) << text;
  }
  for (const std::string word : {"yes", "True", "ON"}) {
    const Scenario scenario = parse("load: {verify: " + word + "}\nsteps: [wait: 1s]");
    EXPECT_TRUE(std::get<OwnLoad>(scenario.subject).workload.verify) << word;
  }
}

TEST(Scenario, AMistakeNamesItsFileLineAndKey) {
  const auto inject = [](const std::string& fields) {
    return "steps:\n- inject: {for: 1s, " + fields + "}";
  };
  const std::string wait = "\nsteps: [wait: 1s]";
  const std::pair<std::string, std::string> cases[] = {
      {"", "1: steps: missing"},
      {"steps: []", "1: steps: has no steps"},
      {"Steps: []" + wait, "2: steps: duplicate key, first set on line 1"},
      {"steps:\n\t- wait: 1s", "2: - wait: indented with a tab"},
      {"load: {size: 64KB}" + wait, "1: load.size: \"64KB\" is ambiguous"},
      {"version: 2" + wait, "1: version: this dts reads only 1"},
      {"pass_iff: {}" + wait, "1: pass_iff: unknown key; did you mean \"pass_if\"?"},
      {"name: \"a\\eb\"" + wait, "1: name: \"a?b\" has a control character"},
      {"hosts: [-oProxyCommand=x]" + wait, "1: hosts[0]: \"-oProxyCommand=x\" is not a host"},
      {"hosts: [a b]" + wait, "1: hosts[0]: \"a b\" is not a host"},
      {"hosts: [a, a]" + wait, "1: hosts[1]: \"a\" is here twice"},
      {"load: {}\ntarget: {pid: 1}" + wait, "2: target: does not go with `load`"},
      {"load: {depth: 0}" + wait, "1: load.depth: is outside its limits, 1 to 4096"},
      {"load: {size: 64M, depth: 9}" + wait, "1: load: size x depth x connections is over"},
      {"target: {peer: db}" + wait, "1: target.peer: \"db\" is not an address"},
      {"target: {pid: 0}" + wait, "1: target.pid: is outside its limits"},
      {"steps:\n- {}", "2: steps[0]: needs `inject`"},
      {"steps:\n- wait: 5", "2: steps[0].wait: "},
      {"steps:\n- wait: 2h", "2: steps[0].wait: is outside its limits, 1ms to 1h"},
      {"steps:\n- wait: 1s..2s", "2: steps[0].wait: only a step inside `random`"},
      {"steps:\n- wait: 1s\n  expect: {}", "3: steps[0].expect: does not go with `wait`"},
      {"steps:\n- expect: {path: a}", "2: steps[0].expect.within: missing"},
      {inject("fault: blakhole"), "2: steps[0].inject.fault: \"blakhole\" is unknown; did you"},
      {inject("fault: error"), "2: steps[0].inject.path: missing"},
      {inject("fault: error, path: a, rate: 1M"),
       "2: steps[0].inject.rate: does not go with error"},
      {inject("fault: throttle, path: a, rate: 1"), "2: steps[0].inject.rate: is outside"},
      {inject("fault: throttle, path: a, rate: nanmbit"), "2: steps[0].inject.rate: is outside"},
      {inject("fault: netem, interface: e"), "2: steps[0].inject.fault: netem needs"},
      {inject("fault: netem, loss: 0.5"), "2: steps[0].inject.loss: \"0.5\" is not a percentage"},
      {inject("fault: link_down, interface: ../x"),
       "2: steps[0].inject.interface: \"../x\" is not"},
      {inject("fault: command, break: x"), "2: steps[0].inject.repair: missing"},
      {"steps:\n- random: {rounds: 1, pick: [wait: 1s, wait: 2s..1s]}",
       "2: steps[0].random.pick[1].wait: the range ends before it begins"},
      {"steps:\n- random: {rounds: 1, pick: [random: {}]}",
       "2: steps[0].random.pick[0].random: cannot be inside"},
      {"steps:\n- random: {rounds: 501, pick: [wait: 1s], then: [wait: 1s]}",
       "2: steps[0].random: more than 1000 steps"},
  };
  for (const auto& [text, expected] : cases) {
    const Result<Scenario> scenario = parse_scenario(text, "s.yaml");
    ASSERT_FALSE(scenario) << text;
    EXPECT_TRUE(scenario.error().message.starts_with("s.yaml:" + expected))
        << scenario.error().message;
  }
}

TEST(Scenario, EveryShippedOneLoads) {
  glob_t files{};
  ASSERT_EQ(::glob("configs/drills/*.yaml", 0, nullptr, &files), 0);
  EXPECT_GE(files.gl_pathc, 6);
  for (std::size_t i = 0; i < files.gl_pathc; ++i) {
    const std::string file = files.gl_pathv[i];
    std::ostringstream text;
    text << std::ifstream(file).rdbuf();
    const Scenario scenario = parse_scenario(text.str(), file).value();
    EXPECT_EQ("configs/drills/" + scenario.name + ".yaml", file);
    EXPECT_TRUE(scenario.abort_if.stall_over && scenario.pass_if.stall_max) << file;
  }
  ::globfree(&files);
}

}  // namespace
}  // namespace dts::drill
