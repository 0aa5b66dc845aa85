// The metrics of a whole host, from one scrape to the next.
#pragma once

#include <map>
#include <set>
#include <span>
#include <string>

#include "dts/admin/stats/reader.h"
#include "tools/cli/stat/metrics.h"

namespace dts::cli::exporter {

// The first so many values of a label keep their own series, and later ones share "other".
class LabelValues {
 public:
  explicit LabelValues(std::size_t most) : most_(most) {}
  std::string admit(std::string_view value);

 private:
  std::size_t most_;
  std::set<std::string> values_;
};

// No counter of it ever falls, whether processes exit or a user's totals are removed. It does no
// I/O.
class HostMetrics {
 public:
  struct Labels {
    bool process = false;
    bool peer = false;
  };
  static constexpr std::size_t kProgramsMax = 64;
  static constexpr std::size_t kPeersMax = 256;
  static constexpr std::size_t kPathNamesMax = 256;

  explicit HostMetrics(Labels labels) : labels_(labels) {}

  // Leaves what these hold out of the counters. Prometheus takes a counter that has fallen to have
  // restarted from 0, so after a restart it would count whatever history is left a second time.
  void start_from(std::span<const stats::Snapshot> snapshots,
                  const std::map<std::string, stats::UserTotals>& totals);
  // `totals` must have been read after `snapshots`, so that they hold all that those do.
  std::string render(std::vector<stats::Snapshot> snapshots,
                     const std::map<std::string, stats::UserTotals>& totals);

 private:
  using ProcessId = std::pair<std::string, pid_t>;  // With its run directory.
  struct SeenOfUser {
    stats::UserTotals totals{};
    LabelValues path_names{std::tuple_size_v<decltype(totals.paths)>};
  };

  void count_users(const std::map<std::string, stats::UserTotals>& totals);
  void count_programs(std::span<const stats::Snapshot> snapshots);
  void add_counters(stat::MetricsPage& page);
  void add_peers(stat::MetricsPage& page, std::span<const stats::Snapshot> snapshots);
  void add_processes(stat::MetricsPage& page, std::vector<stats::Snapshot> snapshots);

  Labels labels_;
  LabelValues programs_{kProgramsMax};
  LabelValues peers_{kPeersMax};
  LabelValues path_names_{kPathNamesMax};

  // What each source held at the last scrape.
  std::map<std::string, SeenOfUser> seen_of_users_;
  std::map<ProcessId, stats::Totals> seen_of_processes_;

  stats::UserTotals host_{};
  std::map<std::string, std::uint64_t> bytes_by_path_;
  std::map<std::string, stats::Totals> by_program_;
  stats::Totals of_others_;
};

}  // namespace dts::cli::exporter
