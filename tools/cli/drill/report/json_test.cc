#include "tools/cli/drill/report/json.h"

#include <gtest/gtest.h>

#include <cmath>
#include <fstream>

#include "tools/cli/drill/report/samples.h"

namespace dts::drill {
namespace {

using namespace std::chrono_literals;

std::string edited(const std::string& from, const std::string& to) {
  std::string text = to_json(samples::one_host(1s, 1));
  return text.replace(text.find(from), from.size(), to);
}

std::string refusal_of(const std::string& text) {
  const Result<Outcome> outcome = from_json(text);
  return outcome ? "accepted" : outcome.error().message;
}

// Never edit the file: users keep reports like it.
TEST(Json, ReadsAStoredReportOfVersion1) {
  std::ifstream file("tools/cli/drill/report/testdata/version1.json");
  std::string text;
  ASSERT_TRUE(std::getline(file, text, '\0'));
  const Outcome outcome = from_json(text).value();
  EXPECT_EQ(outcome.name, "roce-blackhole");
  EXPECT_EQ(outcome.verdict, Verdict::kFail);
  EXPECT_EQ(outcome.started_unix_ms, 1'700'000'000'000);
  EXPECT_EQ(outcome.seed, UINT64_MAX);
  EXPECT_EQ(outcome.time_scale, 2.5);
  ASSERT_EQ(outcome.hosts.size(), 4u);

  const HostOutcome& host = outcome.hosts[0];
  EXPECT_EQ(host.paths, (std::vector<std::string>{"fast", "spare"}));
  EXPECT_EQ(host.elapsed, 10s);
  EXPECT_EQ(host.stall_max, 16'200us);
  EXPECT_EQ(host.switch_count, 2u);
  EXPECT_TRUE(host.integrity);
  EXPECT_EQ(host.steps.at(0).until, 6s);
  EXPECT_EQ(host.steps.at(0).checks.at(0).state, Check::State::kMissed);
  EXPECT_EQ(host.faults.at(0).until, 6s);
  EXPECT_EQ(host.switches.at(0).at, 2016ms);
  EXPECT_EQ(host.switches.at(0).to, "spare");
  EXPECT_EQ(host.points.at(0).bytes_per_s, 1141e6);
  EXPECT_EQ(host.points.at(0).latency_p50, 14us);
  EXPECT_EQ(host.points.at(0).latency_max, 88us);
  EXPECT_EQ(host.points.at(0).connections_on.at("fast"), 1u);

  EXPECT_EQ(outcome.hosts[1].verdict, Verdict::kAborted);
  EXPECT_FALSE(outcome.hosts[1].steps.at(1).from);
  EXPECT_EQ(outcome.hosts[1].steps.at(1).checks.at(0).state, Check::State::kNotRun);
  EXPECT_EQ(outcome.hosts[2].verdict, Verdict::kInconclusive);
  EXPECT_EQ(outcome.hosts[2].steps.at(0).checks.at(0).state, Check::State::kUnproven);
  EXPECT_FALSE(outcome.hosts[2].integrity);
}

TEST(Json, ARoundTripChangesNothing) {
  Outcome outcome = samples::fleet(5);
  outcome.hosts[0].stall_max = 3h + 1ns;
  outcome.hosts[0].integrity = {1, 2, 3};
  const std::string text = to_json(outcome);
  const Outcome back = from_json(text).value();
  EXPECT_EQ(to_json(back), text);
  EXPECT_EQ(back.hosts[0].stall_max, 3h + 1ns);
  EXPECT_NE(text.find(R"("integrity":{"lost":1,"duplicated":2,"corrupt":3})"), text.npos);
}

TEST(Json, IntegrityIsAbsentUnlessChecked) {
  Outcome outcome = samples::one_host(1s, 1);
  outcome.hosts[0].integrity.reset();
  EXPECT_EQ(to_json(outcome).find("lost"), std::string::npos);
}

TEST(Json, AnyTextMakesOneValidLine) {
  const std::string text = to_json(samples::named(std::string(samples::kHostile)));
  EXPECT_EQ(text.find_first_of("\n\r\x1b\xff"), text.npos);
  EXPECT_TRUE(from_json(text).value().name.ends_with("日本 \ufffd\ufffd"));
  const std::string valid("a\0\"\\\n\x1b é", 9);
  EXPECT_EQ(from_json(to_json(samples::named(valid))).value().name, valid);
}

TEST(Json, ImpossibleNumbersStayReadable) {
  Outcome outcome = samples::one_host(1s, 1);
  outcome.hosts[0].points[0] = {.at = -1s, .bytes_per_s = NAN, .ops_per_s = INFINITY};
  EXPECT_EQ(refusal_of(to_json(outcome)), "accepted");
}

TEST(Json, IgnoresUnknownFields) {
  EXPECT_EQ(refusal_of(edited(R"("host":)", R"("later":[{"x":null}],"host":)")), "accepted");
}

TEST(Json, NamesTheFieldAtFault) {
  const std::string cases[][3] = {
      {R"("version":1)", R"("version":2)", "version: is 2, and this dts reads version 1"},
      {R"("verdict":"pass",)", "", "verdict: missing"},
      {R"("pass")", R"("fine")", "verdict: expected pass, inconclusive, aborted or fail"},
      {R"("node-1")", "7", "hosts[0].host: expected a string"},
      {R"("paths":[)", R"("paths":1,"x":[)", "hosts[0].paths: expected a list"},
      {R"("steps":[)", R"("steps":[null,)", "hosts[0].steps[0]: expected an object"},
      {R"("lost":0)", R"("lost":-1)",
       "hosts[0].integrity.lost: expected a whole number, 0 or more"},
      {R"({"fast":1})", R"({"\u001b":0.5})",
       "hosts[0].points[0].connections_on.\ufffd: expected a whole number, 0 or more"},
      {R"("elapsed_ms":1000)", R"("elapsed_ms":"1")", "hosts[0].elapsed_ms: expected a number"},
      {R"("elapsed_ms":1000)", R"("elapsed_ms":1e300)",
       "hosts[0].elapsed_ms: expected a number from 0 to 1000000000000"},
  };
  for (const auto& [from, to, message] : cases) {
    EXPECT_EQ(refusal_of(edited(from, to)), "drill report: " + message);
  }
}

TEST(Json, RefusesWhatIsCutShortOrTooBig) {
  const std::string whole = to_json(samples::one_host(200ms, 1));
  for (std::size_t size = 0; size < whole.size(); ++size) {
    EXPECT_FALSE(from_json(whole.substr(0, size))) << size;
  }
  EXPECT_EQ(refusal_of("[]"), "drill report: expected an object");
  EXPECT_EQ(refusal_of(std::string(100'000, '[')), "drill report: not JSON: too deep");
  EXPECT_EQ(refusal_of(std::string(kJsonBytesMax + 1, ' ')), "drill report: over 64 MiB");
  std::string many = R"("hosts":[)";
  for (int count = 0; count < 4096; ++count) many += "{},";
  EXPECT_EQ(refusal_of(edited(R"("hosts":[)", many)), "drill report: hosts: more than 4096 items");
}

}  // namespace
}  // namespace dts::drill
