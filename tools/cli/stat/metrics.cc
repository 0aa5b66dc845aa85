#include "tools/cli/stat/metrics.h"

#include <algorithm>
#include <map>

#include "tools/cli/stat/view.h"
#include "tools/cli/text/escape.h"
#include "tools/cli/text/figures.h"

namespace dts::cli::stat {
namespace {

constexpr std::size_t kPathNamesMax = 4 * kPathsMax;  // For one subject.
constexpr std::size_t kReasonsMax = 32;

void add_connections(MetricsPage& page, const stats::Snapshot& snapshot) {
  using stats::Connection;
  const auto count = [&](auto holds) { return std::ranges::count_if(snapshot.connections, holds); };
  for (int i = 0; i <= static_cast<int>(ConnectionState::kClosed); ++i) {
    const auto state = static_cast<ConnectionState>(i);
    page.add("dts_connections", "Connections, by state.",
             count([&](const Connection& c) { return c.info.state == state; }),
             label("state", to_string(state)));
  }
  for (int i = 0; i <= static_cast<int>(Condition::kDeadPeer); ++i) {
    const auto condition = static_cast<Condition>(i);
    page.add("dts_connections_by_condition", "Connections, by what holds them up.",
             count([&](const Connection& c) { return c.info.condition == condition; }),
             label("condition", identifier(to_string(condition))));
  }
  page.add("dts_connections_unprotected", "Connections with no ready standby on another NIC.",
           count(is_unprotected));
  page.add("dts_connections_on_fallback",
           "Connections off their first path, and not pinned there by this end.",
           count(is_on_fallback));
  page.add("dts_connections_pinned", "Connections that this end has pinned.",
           count([](const Connection& c) { return !c.pin.empty(); }));
  page.add("dts_connections_drained", "Connections that have a drained path.",
           count(has_drained_path));
  page.add("dts_connections_unencrypted",
           "Connections with a path in the clear, because the peer does not encrypt it.",
           count(lacks_encryption));
  page.add("dts_connections_faulted", "Connections with a drill's fault in place.",
           count([](const Connection& c) { return !c.fault.empty(); }));
  page.add("dts_connections_unlisted", "Connections that the other gauges leave out.",
           snapshot.unlisted);
  Duration longest{};
  for (const Connection& c : snapshot.connections) {
    longest = std::max(longest, c.info.since_last_poll);
  }
  page.add("dts_since_last_poll_seconds",
           "The longest that a worker with connections has now gone without polling.",
           in_seconds(longest));
}

void add_plain_reasons(MetricsPage& page, const stats::Snapshot& snapshot) {
  std::map<std::string, std::size_t> counts;  // By label, since two reasons may print alike.
  for (const stats::Socket& socket : snapshot.plain) {
    const std::string reason = label("reason", socket.reason);
    if (counts.size() < kReasonsMax || counts.contains(reason)) ++counts[reason];
  }
  for (const auto& [reason, count] : counts) {
    page.add("dts_sockets_plain_by_reason", "The shim's sockets, by why they are on plain TCP.",
             count, reason);
  }
}

void add_paths(MetricsPage& page, const stats::Snapshot& snapshot) {
  struct Use {
    std::map<PathState, std::size_t> connections;
    Duration round_trip_max{};
    std::size_t striping = 0;
    double striped_rate = 0;
  };
  double striped_rate = 0;
  std::map<std::string, Use> uses;  // By label, since two names may print alike.
  for (const stats::Connection& connection : snapshot.connections) {
    if (!is_open(connection)) continue;
    for (const PathInfo& path : connection.info.paths) {
      const std::string name = label("path", path.name);
      if (uses.size() == kPathNamesMax && !uses.contains(name)) continue;
      Use& use = uses[name];
      ++use.connections[path.state];
      use.round_trip_max = std::max(use.round_trip_max, path.round_trip);
      use.striping += path.is_striping ? 1 : 0;
      use.striped_rate += path.share * connection.info.bytes_per_s;
      striped_rate += path.share * connection.info.bytes_per_s;
    }
  }
  for (auto& [name, use] : uses) {
    for (const PathState state : {PathState::kActive, PathState::kStandby, PathState::kDown}) {
      page.add("dts_path_connections", "Connections that have the path, by its state.",
               use.connections[state], name + ',' + label("state", to_string(state)));
    }
    page.add("dts_path_round_trip_max_seconds",
             "The longest smoothed round trip of any connection over the path.",
             in_seconds(use.round_trip_max), name);
    page.add("dts_path_striping_connections", "Connections that stripe over the path.",
             use.striping, name);
    page.add("dts_path_stripe_share", "The path's share of what is being striped, from 0 to 1.",
             striped_rate > 0 ? use.striped_rate / striped_rate : 0, name);
  }
}

}  // namespace

std::string label(std::string_view name, std::string_view value) {
  std::string text = std::string(name) + "=\"";
  for (const char c : plain(value)) {
    if (c == '\\' || c == '"') text += '\\';
    text += c;
  }
  return text + '"';
}

void MetricsPage::add_sample(std::string_view name, std::string_view help, std::string_view type,
                             std::string_view suffix, const std::string& labels,
                             std::string_view value) {
  std::string& text = metrics_[name];
  if (text.empty()) text = fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name, help, type);
  const std::string all = subject_ + (subject_.empty() || labels.empty() ? "" : ",") + labels;
  text += fmt::format("{}{}{} {}\n", name, suffix, all.empty() ? "" : '{' + all + '}', value);
}

std::string MetricsPage::text() const {
  std::string all;
  for (const auto& metric : metrics_) all += metric.second;
  return all;
}

void add_totals(MetricsPage& page, const stats::Totals& totals) {
  page.add("dts_connections_opened_total", "Connections begun.", totals.opened);
  page.add("dts_connections_failed_total", "Connections that ended with an error.", totals.failed);
  page.add("dts_operations_total", "Operations completed, receives aside.", totals.operations);
  page.add("dts_bytes_total", "Payload moved, both ways.", totals.bytes);
  for (std::size_t cause = 0; cause < stats::kCauses.size(); ++cause) {
    page.add("dts_switches_total", "Switches of a connection's path, by cause.",
             totals.switches[cause], label("cause", stats::kCauses[cause].name));
  }
}

void add_gauges(MetricsPage& page, const stats::Snapshot& snapshot) {
  page.add("dts_workers", "Workers that exist.", snapshot.workers);
  page.add("dts_key_file_bad", "Processes whose key_file has gone bad or missing.",
           snapshot.keys.is_stale);
  add_connections(page, snapshot);
  add_paths(page, snapshot);
  if (snapshot.process.program == 0 && snapshot.plain.empty()) return;
  page.add("dts_sockets_plain",
           "The shim's sockets in the configured subnets that are on plain TCP.",
           snapshot.plain.size());
}

// Each process has its own series, because a sum over processes would fall when one exits.
std::string as_metrics(std::span<const stats::Snapshot> snapshots) {
  MetricsPage page;
  page.add("dts_processes", "Processes that use dts.", snapshots.size());
  std::map<std::string, std::size_t> copies;  // Two containers can have the same pids.
  for (const stats::Snapshot& snapshot : snapshots) {
    const bool readable = snapshot.problem.code == Errc::kOk;
    const std::string labels = label("pid", std::to_string(snapshot.process.pid)) + ',' +
                               label("process", snapshot.process.name);
    const std::size_t copy = ++copies[labels];
    page.about(copy == 1 ? labels : labels + ',' + label("copy", std::to_string(copy)));
    page.add("dts_process_readable", "Whether this dts can read the process's counters.",
             readable ? 1 : 0);
    if (!readable) continue;
    add_totals(page, snapshot.totals);
    add_gauges(page, snapshot);
    add_plain_reasons(page, snapshot);
  }
  return page.text();
}

}  // namespace dts::cli::stat
