// The connections of a drill, and where each one is.
#pragma once

#include <sys/types.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "dts/admin/control/messages.h"

namespace dts::drill {

struct TargetConnection {
  pid_t pid = 0;
  control::ConnectionView view;

  bool has_path(std::string_view name) const;
  std::string label() const { return std::to_string(pid) + " to " + view.peer; }
};

// The names of their paths, in order of preference.
std::vector<std::string> paths_of(const std::vector<TargetConnection>& connections);

class TargetConnections {
 public:
  struct Entry : TargetConnection {
    TimePoint since;  // On its path.
    std::uint64_t switches = 0;
    bool ended = false;
  };

  explicit TargetConnections(const std::vector<TargetConnection>& connections);

  // Each returns the connection, or null for a stranger.
  const Entry* on_switch(pid_t pid, const control::SampledSwitch& moved);
  const Entry* on_end(pid_t pid, const control::SampledEnd& end);

  // When the last arrived, if every live connection that has the path is on it.
  std::optional<TimePoint> all_on(std::string_view path) const;
  std::map<std::string, std::size_t> count_by_path() const;  // Of the live ones, by path.
  const std::vector<Entry>& entries() const { return entries_; }

 private:
  Entry* find(pid_t pid, const control::DrillTarget& subject);

  std::vector<Entry> entries_;
  std::map<std::pair<pid_t, control::DrillTarget>, std::size_t> index_;
};

}  // namespace dts::drill
