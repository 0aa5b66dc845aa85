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

// The names of the connections' paths, in order of preference.
std::vector<std::string> paths_of(const std::vector<TargetConnection>& connections);

// Tracks which path each of the drill's connections is on, from the switches and ends in the
// samples. The Evaluator owns and updates it, and the StepEvaluator reads it.
class TargetConnections {
 public:
  struct Entry : TargetConnection {
    TimePoint since;  // When it moved to its current path.
    std::uint64_t switches = 0;
    bool ended = false;
  };

  explicit TargetConnections(const std::vector<TargetConnection>& connections);

  // Each returns the connection, or null if that is not one of the drill's.
  const Entry* on_switch(pid_t pid, const control::SampledSwitch& moved);
  const Entry* on_end(pid_t pid, const control::SampledEnd& end);

  // If every live connection that has the path is on it, the time at which the last one arrived.
  std::optional<TimePoint> all_on(std::string_view path) const;
  std::map<std::string, std::size_t> count_by_path() const;  // Counts live connections only.
  const std::vector<Entry>& entries() const { return entries_; }

 private:
  Entry* find(pid_t pid, const control::DrillTarget& subject);

  std::vector<Entry> entries_;
  std::map<std::pair<pid_t, control::DrillTarget>, std::size_t> index_;
};

}  // namespace dts::drill
