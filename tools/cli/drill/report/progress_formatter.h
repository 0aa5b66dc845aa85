// The text of the live progress. progress.h writes it out.
#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "tools/cli/drill/outcome.h"

namespace dts::drill::report {

// Remembers which events of an Outcome it has already described, so that each gets one line.
// Progress owns it. It does no I/O.
class ProgressFormatter {
 public:
  explicit ProgressFormatter(bool colour) : colour_(colour) {}

  // A line for each thing that has happened since the last call, in the order of time.
  std::vector<std::string> new_lines(const Outcome& outcome);

  // What has been reported for one host.
  struct Reported {
    std::size_t steps = 0;
    std::size_t switches = 0;
    std::vector<bool> fault_ended;
    std::map<std::pair<std::size_t, std::size_t>, Check::State> checks;  // By step and place.
  };

 private:
  bool colour_;
  // Keyed by the host's name and its rank among hosts of that name, not by its index, because hosts
  // may join the list in any order.
  std::map<std::pair<std::string, std::size_t>, Reported> reported_;
};

struct StatusStyle {
  std::size_t columns = 80;
  std::size_t rows = 24;
  bool colour = false;
  bool unicode = false;
};

// The present state, in at most `rows` lines of at most `columns`.
std::vector<std::string> status_lines(const Outcome& outcome, const StatusStyle& style);

}  // namespace dts::drill::report
