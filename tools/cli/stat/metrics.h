// Writes metrics in Prometheus's text format, for `dts stat` and `dts exporter`.
#pragma once

#include <fmt/format.h>

#include <map>
#include <span>
#include <string>
#include <string_view>

#include "dts/admin/stats/reader.h"

namespace dts::cli::stat {

// name="value", with any value.
std::string label(std::string_view name, std::string_view value);

// Collects samples in any order, and prints those of each metric together under one heading, as the
// format requires. It has no timestamps, which the textfile collector of node_exporter refuses.
class MetricsPage {
 public:
  // Gives these labels to the samples that follow.
  void about(std::string labels) { subject_ = std::move(labels); }

  // A name that ends in _total is a counter's. It must be a literal.
  template <typename Number>
  void add(std::string_view name, std::string_view help, Number value,
           const std::string& labels = {}) {
    add_sample(name, help, name.ends_with("_total") ? "counter" : "gauge", {}, labels,
               fmt::format("{}", value));
  }
  // One sample of a metric that has several, such as the "_bucket" of a histogram.
  void add_sample(std::string_view name, std::string_view help, std::string_view type,
                  std::string_view suffix, const std::string& labels, std::string_view value);

  std::string text() const;

 private:
  std::string subject_;
  std::map<std::string_view, std::string> metrics_;
};

void add_totals(MetricsPage& page, const stats::Totals& totals);
// What holds now, of the connections and sockets in a snapshot.
void add_gauges(MetricsPage& page, const stats::Snapshot& snapshot);

}  // namespace dts::cli::stat
