#include "tools/cli/exporter/host_metrics.h"

#include <algorithm>
#include <iterator>

#include "tools/cli/stat/view.h"
#include "tools/cli/text/escape.h"

namespace dts::cli::exporter {
namespace {

using stat::label;
using stats::Totals;

constexpr char kOther[] = "other";

// No real count is this high, and one that a user has written must not make a sum wrap round.
constexpr std::uint64_t kCountMax = std::uint64_t{1} << 60;
constexpr std::size_t kUsersRemembered = 4096;

void increase(std::uint64_t& sum, std::uint64_t more) { sum += std::min(more, UINT64_MAX - sum); }

// A count that has fallen has started again from zero.
std::uint64_t growth(std::uint64_t before, std::uint64_t now) {
  return now > kCountMax ? 0 : now >= before ? now - before : now;
}

// Calls `each` with the same counter of all three.
template <typename Each>
void zip(Totals& a, const Totals& b, const Totals& c, Each each) {
  for (const auto count :
       {&Totals::opened, &Totals::closed, &Totals::failed, &Totals::operations, &Totals::bytes}) {
    each(a.*count, b.*count, c.*count);
  }
  for (std::size_t i = 0; i < a.switches.size(); ++i)
    each(a.switches[i], b.switches[i], c.switches[i]);
}

void add_growth(Totals& sum, const Totals& before, const Totals& now) {
  zip(sum, before, now,
      [](auto& total, auto old, auto fresh) { increase(total, growth(old, fresh)); });
}

template <typename T>
void append(std::vector<T>& to, std::vector<T>& from) {
  std::ranges::move(from, std::back_inserter(to));
}

}  // namespace

std::string LabelValues::admit(std::string_view value) {
  std::string shown = plain(value);
  if (values_.size() < most_) values_.insert(shown);
  return values_.contains(shown) ? shown : kOther;
}

void HostMetrics::start_from(std::span<const stats::Snapshot> snapshots,
                             const std::map<std::string, stats::UserTotals>& totals) {
  count_users(totals);
  if (labels_.process) count_programs(snapshots);
  host_ = {};
  for (auto& [path, bytes] : bytes_by_path_) bytes = 0;
  by_program_.clear();
}

std::string HostMetrics::render(std::vector<stats::Snapshot> snapshots,
                                const std::map<std::string, stats::UserTotals>& totals) {
  count_users(totals);
  if (labels_.process) count_programs(snapshots);
  stat::MetricsPage page;
  add_counters(page);
  if (labels_.peer) add_peers(page, snapshots);
  add_processes(page, std::move(snapshots));
  return page.text();
}

void HostMetrics::count_users(const std::map<std::string, stats::UserTotals>& totals) {
  for (const auto& [directory, now] : totals) {
    SeenOfUser& seen = seen_of_users_[directory];
    const stats::UserTotals& before = seen.totals;
    add_growth(host_.totals, before.totals, now.totals);
    for (std::size_t i = 0; i < now.stalls.size(); ++i) {
      increase(host_.stalls[i], growth(before.stalls[i], now.stalls[i]));
    }
    increase(host_.stall_sum_us, growth(before.stall_sum_us, now.stall_sum_us));
    auto bytes_before = before.bytes_by_path();
    for (const auto& [path, bytes] : now.bytes_by_path()) {
      increase(bytes_by_path_[path_names_.admit(seen.path_names.admit(path))],
               growth(bytes_before[path], bytes));
    }
    seen.totals = now;
  }
  // A directory that one scrape has missed must not count twice when it is back.
  if (seen_of_users_.size() > kUsersRemembered) {
    std::erase_if(seen_of_users_, [&](const auto& entry) { return !totals.contains(entry.first); });
  }
}

void HostMetrics::count_programs(std::span<const stats::Snapshot> snapshots) {
  std::map<ProcessId, Totals> seen;
  for (const stats::Snapshot& snapshot : snapshots) {
    const ProcessId id{snapshot.process.directory, snapshot.process.pid};
    const std::string program = programs_.admit(snapshot.process.name);
    if (program == kOther || !seen.emplace(id, snapshot.totals).second) continue;
    add_growth(by_program_[program], seen_of_processes_[id], snapshot.totals);
  }
  seen_of_processes_ = std::move(seen);
}

void HostMetrics::add_counters(stat::MetricsPage& page) {
  constexpr std::string_view kStalls = "dts_stall_seconds";
  constexpr std::string_view kHelp = "For how long each switch held a connection's traffic up.";
  std::uint64_t count = 0;
  for (std::size_t i = 0; i < host_.stalls.size(); ++i) {
    increase(count, host_.stalls[i]);
    const std::string bound = i < stats::kStallBoundsUs.size()
                                  ? fmt::format("{}", stats::kStallBoundsUs[i] / 1e6)
                                  : "+Inf";
    page.add_sample(kStalls, kHelp, "histogram", "_bucket", label("le", bound),
                    std::to_string(count));
  }
  page.add_sample(kStalls, kHelp, "histogram", "_sum", {},
                  fmt::format("{}", static_cast<double>(host_.stall_sum_us) / 1e6));
  page.add_sample(kStalls, kHelp, "histogram", "_count", {}, std::to_string(count));
  for (const auto& [path, bytes] : bytes_by_path_) {
    page.add("dts_path_bytes_total", "Payload moved over the path, both ways.", bytes,
             label("path", path));
  }
  if (!labels_.process) return stat::add_totals(page, host_.totals);

  // What a process did after the last scrape that saw it is only in its user's totals.
  Totals named;
  for (const auto& [program, totals] : by_program_) {
    page.about(label("process", program));
    stat::add_totals(page, totals);
    add_growth(named, {}, totals);
  }
  zip(of_others_, host_.totals, named,
      [](auto& rest, auto all, auto known) { rest = std::max(rest, all - std::min(all, known)); });
  page.about(label("process", kOther));
  stat::add_totals(page, of_others_);
  page.about({});
}

void HostMetrics::add_peers(stat::MetricsPage& page, std::span<const stats::Snapshot> snapshots) {
  struct Counts {
    std::size_t open = 0;
    std::size_t unprotected = 0;
    std::size_t on_fallback = 0;
  };
  std::map<std::string, Counts> by_peer;
  for (const stats::Snapshot& snapshot : snapshots) {
    for (const stats::Connection& connection : snapshot.connections) {
      if (!stat::is_open(connection)) continue;
      Counts& counts = by_peer[label("peer", peers_.admit(connection.info.peer.host()))];
      ++counts.open;
      counts.unprotected += stat::is_unprotected(connection) ? 1 : 0;
      counts.on_fallback += stat::is_on_fallback(connection) ? 1 : 0;
    }
  }
  for (const auto& [peer, counts] : by_peer) {
    page.add("dts_peer_connections", "Open connections with the host.", counts.open, peer);
    page.add("dts_peer_connections_unprotected", "Connections with the host that have no standby.",
             counts.unprotected, peer);
    page.add("dts_peer_connections_on_fallback",
             "Connections with the host that are off their first path.", counts.on_fallback, peer);
  }
}

// The processes that share their labels are described as if they were one.
void HostMetrics::add_processes(stat::MetricsPage& page, std::vector<stats::Snapshot> snapshots) {
  struct Group {
    stats::Snapshot merged;
    std::size_t processes = 0;
    bool is_readable = true;
  };
  std::map<std::string, Group> groups;
  const auto group_of = [&](const std::string& program) -> Group& {
    return groups[labels_.process ? label("process", program) : ""];
  };
  group_of(kOther);
  for (stats::Snapshot& snapshot : snapshots) {
    Group& group = group_of(labels_.process ? programs_.admit(snapshot.process.name) : kOther);
    ++group.processes;
    group.is_readable &= snapshot.problem.code == Errc::kOk;
    stats::Snapshot& merged = group.merged;
    merged.process.program = std::max(merged.process.program, snapshot.process.program);
    merged.workers += snapshot.workers;
    merged.unlisted += snapshot.unlisted;
    merged.keys.is_stale += snapshot.keys.is_stale != 0 ? 1 : 0;
    append(merged.connections, snapshot.connections);
    append(merged.plain, snapshot.plain);
  }
  for (const auto& [labels, group] : groups) {
    page.about(labels);
    page.add("dts_processes", "Processes that use dts.", group.processes);
    page.add("dts_process_readable", "Whether this dts can read every process's counters.",
             group.is_readable ? 1 : 0);
    stat::add_gauges(page, group.merged);
  }
}

}  // namespace dts::cli::exporter
