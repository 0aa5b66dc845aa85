#include "tools/cli/drill/engine/target_connections.h"

#include <algorithm>

namespace dts::drill {

bool TargetConnection::has_path(std::string_view name) const {
  return std::ranges::count(view.paths, name, &control::PathView::name) != 0;
}

std::vector<std::string> paths_of(const std::vector<TargetConnection>& connections) {
  std::vector<std::string> names;
  for (const TargetConnection& connection : connections) {
    for (const control::PathView& path : connection.view.paths) {
      if (std::ranges::count(names, path.name) == 0) names.push_back(path.name);
    }
  }
  return names;
}

TargetConnections::TargetConnections(const std::vector<TargetConnection>& connections) {
  for (const TargetConnection& connection : connections) {
    index_[{connection.pid, connection.view.subject}] = entries_.size();
    entries_.push_back({connection});
  }
}

TargetConnections::Entry* TargetConnections::find(pid_t pid, const control::DrillTarget& subject) {
  const auto found = index_.find({pid, subject});
  return found == index_.end() ? nullptr : &entries_[found->second];
}

const TargetConnections::Entry* TargetConnections::on_switch(pid_t pid,
                                                             const control::SampledSwitch& moved) {
  Entry* entry = find(pid, moved.subject);
  if (entry != nullptr) {
    entry->view.path = moved.to;
    entry->since = moved.at;
    ++entry->switches;
  }
  return entry;
}

const TargetConnections::Entry* TargetConnections::on_end(pid_t pid,
                                                          const control::SampledEnd& end) {
  Entry* entry = find(pid, end.subject);
  if (entry != nullptr) entry->ended = true;
  return entry;
}

std::optional<TimePoint> TargetConnections::all_on(std::string_view path) const {
  std::optional<TimePoint> last;
  for (const Entry& entry : entries_) {
    if (entry.ended) continue;
    if (entry.view.path == path) {
      last = std::max(last.value_or(entry.since), entry.since);
    } else if (entry.has_path(path)) {
      return std::nullopt;
    }
  }
  return last;
}

std::map<std::string, std::size_t> TargetConnections::count_by_path() const {
  std::map<std::string, std::size_t> counts;
  for (const Entry& entry : entries_) {
    if (!entry.ended) ++counts[entry.view.path];
  }
  return counts;
}

}  // namespace dts::drill
