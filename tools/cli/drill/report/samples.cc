#include "tools/cli/drill/report/samples.h"

#include <algorithm>

namespace dts::drill::samples {
namespace {

using namespace std::chrono_literals;
using State = Check::State;

void add_points(HostOutcome& host) {
  const Duration interval = std::max<Duration>(100ms, host.elapsed / 3000);
  std::size_t moves = 0;
  for (int index = 1; index * interval <= host.elapsed; ++index) {
    const std::size_t before = moves;
    while (moves < host.switches.size() && host.switches[moves].at <= index * interval) ++moves;
    const bool away = moves % 2 == 1;
    const bool stalled = away && moves != before;
    const int noise = index * index * 7 % 23;
    const double rate = (away ? 310e6 : 1120e6) * (stalled ? 0.4 : 1) + noise * 3e6;
    host.points.push_back({.at = index * interval,
                           .bytes_per_s = rate,
                           .ops_per_s = rate / 4000,
                           .latency_p50 = away ? 62us : 14us,
                           .latency_max = stalled ? 16'200us : (away ? 300us : 60us) + noise * 4us,
                           .connections_on = {{away ? "spare" : "fast", 1}}});
  }
}

}  // namespace

HostOutcome host(std::string name, Duration length, int faults) {
  HostOutcome host{.host = std::move(name),
                   .subject = "own mixed load to 192.0.2.1:7471",
                   .connections = 1,
                   .paths = {"fast", "spare"},
                   .elapsed = length,
                   .stall_max = 16'200us,
                   .integrity = Integrity{}};
  for (int index = 0; index < faults; ++index) {
    const Duration period = length / faults;
    const Duration from = period * index + period / 5, until = from + period * 2 / 5;
    const std::string connection = "4242 to 192.0.2.1:7471";
    host.faults.push_back({from, until, "blackhole on fast"});
    host.switches.push_back({from + 16ms, connection, "fast", "spare", "silent for 15 ms"});
    host.switches.push_back({until + period / 5, connection, "spare", "fast", "healthy again"});
  }
  host.switch_count = host.switches.size();
  host.steps = {{"blackhole on fast for 4s",
                 length / 5,
                 length * 3 / 5,
                 {{"on spare within 100 ms", "after 16 ms", State::kMet}}},
                {"wait for fast",
                 length * 3 / 5,
                 length * 4 / 5,
                 {{"on fast within 30 s", "after 2 s", State::kMet}}}};
  host.checks = {{"no stall over 150 ms", "16.2 ms", State::kMet}};
  add_points(host);
  return host;
}

Outcome one_host(Duration length, int faults) {
  return {.name = "roce-blackhole",
          .description = "The RoCE path goes silent. Traffic must move to TCP, and come back.",
          .started_unix_ms = 1'700'000'000'000,
          .hosts = {host("node-1", length, faults)}};
}

Outcome fleet(int hosts) {
  Outcome outcome = one_host(10s, 1);
  for (int number = 2; number <= hosts; ++number) {
    outcome.hosts.push_back(host("node-" + std::to_string(number), 10s, 1));
  }
  HostOutcome* last = &outcome.hosts.back() - 3;
  last[0].verdict = Verdict::kFail;
  last[0].reason = "step 1: on spare after 412 ms, not within 100 ms";
  last[0].steps[0].checks[0] = {"on spare within 100 ms", "after 412 ms", State::kMissed};
  last[1].verdict = Verdict::kAborted;
  last[1].reason = "a stall passed 2 s";
  last[1].steps[1] = {.action = "wait for fast", .checks = {{"on fast within 30 s"}}};
  last[1].faults[0].until.reset();
  last[2].verdict = Verdict::kInconclusive;
  last[2].reason = "the fault hit no traffic";
  last[2].steps[0].checks[0] = {"on spare within 100 ms", "no traffic", State::kUnproven};
  last[2].integrity.reset();
  for (Point& point : last[2].points) point = {.at = point.at, .connections_on = {{"fast", 1}}};
  last[2].switches.clear();
  last[2].switch_count = 0;
  last[3] = {.host = last[3].host, .verdict = Verdict::kAborted, .reason = "ssh: no route to host"};
  outcome.verdict = Verdict::kFail;
  outcome.reason = last[0].host + ": " + last[0].reason;
  outcome.seed = 18'446'744'073'709'551'615u;
  outcome.time_scale = 2.5;
  return outcome;
}

Outcome named(const std::string& text) {
  const Check check{text, text, State::kMissed};
  const HostOutcome each{.host = text,
                         .verdict = Verdict::kFail,
                         .reason = text,
                         .subject = text,
                         .connections = 2,
                         .paths = {text},
                         .elapsed = 2s,
                         .steps = {{text, 0s, 1s, {check}}},
                         .checks = {check},
                         .points = {{.at = 1s, .bytes_per_s = 1, .connections_on = {{text, 2}}}},
                         .faults = {{0s, std::nullopt, text}},
                         .switches = {{1ms, text, text, text, text}},
                         .switch_count = 1};
  return {.name = text,
          .description = text,
          .verdict = Verdict::kFail,
          .reason = text,
          .hosts = {each, each}};
}

}  // namespace dts::drill::samples
