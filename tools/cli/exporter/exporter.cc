// dts exporter: serves the host's metrics to Prometheus.
#include <array>
#include <sstream>

#include "base/text.h"
#include "tools/cli/command.h"
#include "tools/cli/exporter/host_metrics.h"
#include "tools/cli/exporter/http_server.h"
#include "tools/cli/process.h"

namespace dts::cli {
namespace {

// However often clients ask, the stats files are read no more often than this.
constexpr Duration kPageLifetime = std::chrono::milliseconds(250);

exporter::HostMetrics::Labels labels_of(const Arguments& arguments) {
  exporter::HostMetrics::Labels labels;
  if (!arguments.has("labels")) return labels;
  constexpr std::array<std::string_view, 2> kWords = {"process", "peer"};
  std::istringstream list(arguments.text("labels"));
  for (std::string part; std::getline(list, part, ',');) {
    const std::string word = config::lower_case(config::trim(part));
    if (word != kWords[0] && word != kWords[1]) {
      throw UsageError("--labels: " + config::quote(word) + " is not a label; " +
                       config::suggest(word, kWords));
    }
    (word == kWords[0] ? labels.process : labels.peer) = true;
  }
  return labels;
}

int run(const Arguments& arguments) {
  exporter::HostMetrics metrics(labels_of(arguments));
  {
    const std::vector<stats::Snapshot> at_start = stats::read_stats_files().value();
    metrics.start_from(at_start, stats::read_user_totals().value());
  }
  std::shared_ptr<const std::string> page;
  TimePoint expires_at{};
  exporter::serve_metrics(
      arguments.address("listen"),
      [](const Address& bound) { print_result("listening on " + bound.to_string() + '\n'); },
      [&] {
        if (Clock::now() < expires_at) return page;
        std::vector<stats::Snapshot> snapshots = stats::read_stats_files().value();
        const auto totals = stats::read_user_totals().value();
        page = std::make_shared<std::string>(metrics.render(std::move(snapshots), totals));
        expires_at = Clock::now() + kPageLifetime;
        return page;
      });
  return 0;
}

}  // namespace

Command exporter_command() {
  return {.name = "exporter",
          .synopsis = "[OPTIONS]",
          .summary = "Serve Prometheus metrics over HTTP, at /metrics",
          .details =
              "As root it covers every user's processes, and otherwise this user's. Anyone who\n"
              "reaches the port can read the metrics, so they are totals unless you add labels.",
          .flags = {{"listen", "ADDRESS", "where to listen", "127.0.0.1:9471"},
                    {"labels", "LIST",
                     "also tell apart each program, each peer host or both: process,peer"}},
          .examples = {"dts exporter", "dts exporter --listen :9471 --labels process,peer"},
          .run = run};
}

}  // namespace dts::cli
