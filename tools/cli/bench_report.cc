#include "tools/cli/bench_report.h"

#include <fmt/format.h>

#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>

#include "base/units.h"

namespace dts::cli {
namespace {

namespace json = boost::json;

double in_us(Duration duration) {
  return std::chrono::duration<double, std::micro>(duration).count();
}
double in_ms(Duration duration) { return in_us(duration) / 1e3; }

double per_second(std::uint64_t count, const load::Report& report) {
  return static_cast<double>(count) * 1e6 / std::max(in_us(report.elapsed), 1.0);
}

std::string_view name_of(load::Op op) { return load::kOpNames[static_cast<std::size_t>(op)]; }

// Boost.JSON prints 12.5 as 1.25E1, which shell arithmetic and people read badly.
std::string to_text(const json::value& value) {
  if (value.is_double()) return fmt::format("{:.3f}", value.get_double());
  if (!value.is_structured()) return json::serialize(value);
  std::string text;
  if (value.is_array()) {
    for (const json::value& item : value.get_array()) text += ',' + to_text(item);
  } else {
    for (const auto& field : value.get_object()) {
      text += ',' + json::serialize(field.key()) + ':' + to_text(field.value());
    }
  }
  text.erase(0, 1);
  return value.is_array() ? '[' + text + ']' : '{' + text + '}';
}

}  // namespace

std::string report_as_text(const load::ClientOptions& options, const load::Report& report) {
  const load::Workload& workload = options.workload;
  std::string text;
  const auto row = [&](std::string_view label, const std::string& value) {
    text += fmt::format("{:12}{}\n", label, value);
  };
  row("load", fmt::format("{}, size {}, depth {}, {} connection{}, {:.2f} s",
                          workload.echoes() ? "send (round trip)" : name_of(workload.op),
                          config::format_size(workload.size), workload.depth, options.connections,
                          options.connections == 1 ? "" : "s", in_ms(report.elapsed) / 1e3));
  row("operations", fmt::format("{} ({:.0f}/s)", report.ops, per_second(report.ops, report)));
  row("throughput",
      fmt::format("{:.2f} MB/s ({} of {} bytes direct)", per_second(report.bytes, report) / 1e6,
                  report.direct_bytes, report.bytes));
  row("latency",
      fmt::format("p50 {:.1f} us, p99 {:.1f} us, max {:.1f} us", in_us(report.latency_p50),
                  in_us(report.latency_p99), in_us(report.latency_max)));
  row("stall", fmt::format("{:.1f} ms at most", in_ms(report.stall_max)));
  for (const load::Switch& each : report.switches) {
    row("switch", fmt::format("at {:.0f} ms, after {} operations: {} -> {} ({}), stall {:.1f} ms",
                              in_ms(each.at), each.ops_before, each.from, each.to, each.reason,
                              in_ms(each.stall)));
  }
  row("path", fmt::format("{} ({})", report.path, report.reason));
  row("errors", std::to_string(report.errors));
  if (workload.verify) {
    row("verify", to_string(report.faults) + (report.errors == 0 ? "" : " (incomplete)"));
  }
  return text;
}

std::string report_as_json(const load::ClientOptions& options, const load::Report& report) {
  json::array switches;
  for (const load::Switch& each : report.switches) {
    switches.push_back(json::object{
        {"at_ms", in_ms(each.at)},
        {"connection", each.connection},
        {"from", each.from},
        {"to", each.to},
        {"reason", each.reason},
        {"ops_before", each.ops_before},
        {"stall_ms", in_ms(each.stall)},
    });
  }
  json::object root{
      {"op", name_of(options.workload.op)},
      {"size", options.workload.size},
      {"depth", options.workload.depth},
      {"connections", options.connections},
      {"began_ms", in_ms(report.began_at.time_since_epoch())},
      {"elapsed_ms", in_ms(report.elapsed)},
      {"ops", report.ops},
      {"ops_per_s", per_second(report.ops, report)},
      {"bytes", report.bytes},
      {"bytes_per_s", per_second(report.bytes, report)},
      {"direct_bytes", report.direct_bytes},
      {"latency_us", json::object{{"p50", in_us(report.latency_p50)},
                                  {"p99", in_us(report.latency_p99)},
                                  {"max", in_us(report.latency_max)}}},
      {"stall_ms_max", in_ms(report.stall_max)},
      {"errors", report.errors},
      {"path", report.path},
      {"reason", report.reason},
      {"switch_count", report.switch_count},
      {"switches", std::move(switches)},
  };
  if (report.errors != 0) root["error"] = report.first_error;
  if (options.workload.verify) {
    root["verified"] = report.passed();
    root["lost"] = report.faults.lost;
    root["duplicated"] = report.faults.duplicated;
    root["reordered"] = report.faults.reordered;
    root["corrupt"] = report.faults.corrupt;
    root["late_writes"] = report.faults.late_writes;
  }
  return to_text(json::value(std::move(root))) + '\n';
}

}  // namespace dts::cli
