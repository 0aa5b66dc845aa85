#include "tools/cli/exporter/host_metrics.h"

#include <gmock/gmock.h>

namespace dts::cli::exporter {
namespace {

using testing::HasSubstr;
using testing::Not;

stats::Snapshot process(pid_t pid, const std::string& name, std::uint64_t operations,
                        const std::string& peer = "192.0.2.1") {
  stats::Snapshot snapshot{.process = {pid, name}, .totals = {.operations = operations}};
  snapshot.connections.push_back(
      {.info = {.state = ConnectionState::kRunning, .peer = Address::parse(peer + ":1").value()}});
  return snapshot;
}

stats::UserTotals with_operations(std::uint64_t count) { return {.totals = {.operations = count}}; }

TEST(HostMetrics, ByDefaultNameNoProcessAndNoPeer) {
  const std::string page =
      HostMetrics({}).render({process(7, "secret", 1), process(8, "secret", 1)}, {});
  EXPECT_THAT(page, HasSubstr("dts_connections{state=\"running\"} 2\n"));
  EXPECT_THAT(page, Not(HasSubstr("secret")));
  EXPECT_THAT(page, Not(HasSubstr("192.0.2.1")));
}

TEST(HostMetrics, NoCounterFallsWhenAUsersTotalsGo) {
  HostMetrics metrics({});
  metrics.render({}, {{"a", with_operations(10)}, {"b", with_operations(5)}});
  EXPECT_THAT(metrics.render({}, {{"a", with_operations(12)}}),
              HasSubstr("dts_operations_total 17\n"));
  EXPECT_THAT(metrics.render({}, {{"a", with_operations(1)}, {"b", with_operations(2)}}),
              HasSubstr("dts_operations_total 20\n"));
}

TEST(HostMetrics, NeitherAMissedScrapeNorAnAbsurdCountChangesASum) {
  HostMetrics metrics({});
  metrics.render({}, {{"a", with_operations(10)}});
  metrics.render({}, {{"b", with_operations(UINT64_MAX - 3)}});
  EXPECT_THAT(metrics.render({}, {{"a", with_operations(10)}}),
              HasSubstr("dts_operations_total 10\n"));
}

TEST(HostMetrics, AProgramKeepsItsCountsAfterItsProcessesExit) {
  HostMetrics metrics({.process = true});
  metrics.render({process(1, "db", 3), process(2, "db", 4)}, {{"a", with_operations(7)}});
  const std::string page = metrics.render({process(3, "db", 1)}, {{"a", with_operations(10)}});
  EXPECT_THAT(page, HasSubstr("dts_operations_total{process=\"db\"} 8\n"));
  EXPECT_THAT(page, HasSubstr("dts_operations_total{process=\"other\"} 2\n"));
}

TEST(HostMetrics, TwoContainersMayHaveOnePid) {
  std::vector both = {process(1, "db", 3), process(1, "db", 40)};
  both[1].process.directory = "/run/dts/second";
  HostMetrics metrics({.process = true});
  metrics.render(both, {{"a", with_operations(43)}});
  const std::string page = metrics.render({both[1]}, {{"a", with_operations(43)}});
  EXPECT_THAT(page, HasSubstr("dts_operations_total{process=\"db\"} 43\n"));
  EXPECT_THAT(page, HasSubstr("dts_operations_total{process=\"other\"} 0\n"));
}

TEST(HostMetrics, LabelsHaveBoundedSetsOverTime) {
  HostMetrics metrics({.process = true, .peer = true});
  std::string page;
  for (pid_t pid = 1; pid <= 300; ++pid) {
    page = metrics.render({process(pid, fmt::format("a\"\n{}", pid), 1,
                                   fmt::format("10.0.{}.{}", pid / 256, pid % 256))},
                          {});
  }
  EXPECT_THAT(page, HasSubstr("dts_peer_connections{peer=\"other\"} 1\n"));
  EXPECT_THAT(page, HasSubstr("dts_processes{process=\"other\"} 1\n"));
  EXPECT_THAT(page, HasSubstr("{process=\"a\\\" 64\"}"));
  EXPECT_THAT(page, Not(HasSubstr(" 65\"}")));
}

TEST(HostMetrics, StallsAreAHistogramAndBytesAreByPath) {
  stats::UserTotals totals{};
  totals.add_stall(std::chrono::milliseconds(10));
  totals.add_stall(std::chrono::minutes(1));
  totals.add_bytes("fast", 5);
  totals.add_bytes("spare", 1);
  totals.add_bytes("fast", 6);
  const std::string page = HostMetrics({}).render({}, {{"a", totals}});
  for (const char* line :
       {"_bucket{le=\"0.005\"} 0\n", "_bucket{le=\"0.01\"} 1\n", "_bucket{le=\"+Inf\"} 2\n",
        "_sum 60.01\n", "dts_path_bytes_total{path=\"fast\"} 11\n"}) {
    EXPECT_THAT(page, HasSubstr(line));
  }
}

}  // namespace
}  // namespace dts::cli::exporter
