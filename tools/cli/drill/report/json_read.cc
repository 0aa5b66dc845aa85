#include <fmt/format.h>

#include <algorithm>
#include <boost/json/parse.hpp>
#include <cmath>
#include <limits>

#include "tools/cli/drill/report/format.h"
#include "tools/cli/drill/report/json.h"
#include "tools/cli/text/escape.h"

namespace dts::drill {
namespace {

namespace json = boost::json;

constexpr std::size_t kItemsMax = 100'000;
constexpr std::size_t kHostsMax = 4096;
constexpr double kNanosecondsMax = 1e18;  // 31 years. The sum of two still fits a Duration.
constexpr double kRateMax = 1e18;
constexpr std::uint64_t kUnixMsMax = 253'402'300'799'999;  // The end of the year 9999.

// One JSON value, which may be missing, with its place in the document for error messages. Every
// accessor throws dts::Exception on a wrong type or range.
class Field {
 public:
  Field(const json::value* value, std::string place) : value_(value), place_(std::move(place)) {}

  explicit operator bool() const { return value_ != nullptr && !value_->is_null(); }

  [[noreturn]] void refuse(std::string_view why) const {
    throw Exception({Errc::kProtocol,
                     fmt::format("drill report: {}{}{}", place_, place_.empty() ? "" : ": ", why)});
  }

  const json::object& object() const {
    expect(*this && value_->is_object(), "an object");
    return value_->get_object();
  }

  Field operator[](std::string_view key) const {
    return {object().if_contains(key),
            (place_.empty() ? "" : place_ + '.') + cli::clipped(key, 40)};
  }

  std::string text() const {
    expect(*this && value_->is_string(), "a string");
    return {value_->get_string().data(), value_->get_string().size()};
  }

  std::uint64_t count(std::uint64_t max = std::numeric_limits<std::uint64_t>::max()) const {
    expect(*this && (value_->is_uint64() || (value_->is_int64() && value_->get_int64() >= 0)),
           "a whole number, 0 or more");
    const auto value = value_->to_number<std::uint64_t>();
    if (value > max) refuse(fmt::format("expected at most {}", max));
    return value;
  }

  double number(double max) const {
    expect(*this && value_->is_number(), "a number");
    const auto value = value_->to_number<double>();
    if (!(value >= 0 && value <= max)) refuse(fmt::format("expected a number from 0 to {}", max));
    return value;
  }

  Duration ms() const { return duration(1e6); }
  std::optional<Duration> ms_if_any() const { return *this ? ms() : std::optional<Duration>(); }
  std::optional<Duration> us_if_any() const {
    return *this ? duration(1e3) : std::optional<Duration>();
  }

  template <typename Enum>
  Enum one_of(const std::array<std::string_view, 4>& names) const {
    const auto found = std::find(names.begin(), names.end(), text());
    if (found == names.end()) {
      refuse(fmt::format("expected {}, {}, {} or {}", names[0], names[1], names[2], names[3]));
    }
    return static_cast<Enum>(found - names.begin());
  }

  template <typename Read>
  auto list(Read read, std::size_t max = kItemsMax) const {
    expect(*this && value_->is_array(), "a list");
    if (value_->get_array().size() > max) refuse(fmt::format("more than {} items", max));
    std::vector<decltype(read(*this))> items;
    for (const json::value& item : value_->get_array()) {
      items.push_back(read(Field(&item, fmt::format("{}[{}]", place_, items.size()))));
    }
    return items;
  }

 private:
  void expect(bool holds, std::string_view what) const {
    if (!holds) refuse(value_ == nullptr ? "missing" : fmt::format("expected {}", what));
  }
  Duration duration(double unit_ns) const {
    return Duration(std::llround(number(kNanosecondsMax / unit_ns) * unit_ns));
  }

  const json::value* value_;
  std::string place_;
};

Check read_check(const Field& field) {
  Check check;
  check.expected = field["expected"].text();
  check.measured = field["measured"].text();
  check.state = field["state"].one_of<Check::State>(report::kStateNames);
  return check;
}

StepResult read_step(const Field& field) {
  StepResult step;
  step.action = field["action"].text();
  step.from = field["from_ms"].ms_if_any();
  step.until = field["until_ms"].ms_if_any();
  step.checks = field["checks"].list(read_check);
  return step;
}

Point read_point(const Field& field) {
  Point point;
  point.at = field["at_ms"].ms();
  point.bytes_per_s = field["bytes_per_s"].number(kRateMax);
  point.ops_per_s = field["ops_per_s"].number(kRateMax);
  point.latency_p50 = field["latency_us_p50"].us_if_any();
  point.latency_max = field["latency_us_max"].us_if_any();
  const Field connections = field["connections_on"];
  for (const auto& entry : connections.object()) {
    const std::string path(entry.key());
    point.connections_on[path] = connections[path].count();
  }
  if (const Field striped = field["striped_bytes_per_s"]) {
    for (const auto& entry : striped.object()) {
      const std::string path(entry.key());
      point.striped_bytes_per_s[path] = striped[path].number(kRateMax);
    }
  }
  return point;
}

FaultSpan read_fault(const Field& field) {
  FaultSpan fault;
  fault.from = field["from_ms"].ms();
  fault.until = field["until_ms"].ms_if_any();
  fault.what = field["what"].text();
  return fault;
}

Switch read_switch(const Field& field) {
  Switch each;
  each.at = field["at_ms"].ms();
  each.connection = field["connection"].text();
  each.from = field["from"].text();
  each.to = field["to"].text();
  each.reason = field["reason"].text();
  return each;
}

HostOutcome read_host(const Field& field) {
  HostOutcome host;
  host.host = field["host"].text();
  host.verdict = field["verdict"].one_of<Verdict>(report::kVerdictNames);
  host.reason = field["reason"].text();
  host.subject = field["subject"].text();
  host.connections = field["connections"].count();
  host.paths = field["paths"].list([](const Field& path) { return path.text(); });
  host.elapsed = field["elapsed_ms"].ms();
  host.stall_max = field["stall_ms_max"].ms();
  host.switch_count = field["switch_count"].count();
  if (const Field integrity = field["integrity"]) {
    host.integrity = Integrity{.lost = integrity["lost"].count(),
                               .duplicated = integrity["duplicated"].count(),
                               .corrupt = integrity["corrupt"].count()};
  }
  host.steps = field["steps"].list(read_step);
  host.checks = field["checks"].list(read_check);
  host.faults = field["faults"].list(read_fault);
  host.switches = field["switches"].list(read_switch);
  host.points = field["points"].list(read_point);
  return host;
}

Outcome read_outcome(const Field& field) {
  if (const std::uint64_t version = field["version"].count(); version != kJsonVersion) {
    field["version"].refuse(
        fmt::format("is {}, and this dts reads version {}", version, kJsonVersion));
  }
  Outcome outcome;
  outcome.name = field["name"].text();
  outcome.description = field["description"].text();
  outcome.verdict = field["verdict"].one_of<Verdict>(report::kVerdictNames);
  outcome.reason = field["reason"].text();
  outcome.started_unix_ms = static_cast<std::int64_t>(field["started_unix_ms"].count(kUnixMsMax));
  outcome.time_scale = field["time_scale"].number(kRateMax);
  if (const Field seed = field["seed"]) outcome.seed = seed.count();
  outcome.hosts = field["hosts"].list(read_host, kHostsMax);
  return outcome;
}

}  // namespace

Result<Outcome> from_json(std::string_view text) {
  if (text.size() > kJsonBytesMax) {
    return Error{Errc::kProtocol, fmt::format("drill report: over {} MiB", kJsonBytesMax >> 20)};
  }
  boost::system::error_code error;
  const json::value root = json::parse(text, error);  // It bounds the nesting itself.
  if (error) return Error{Errc::kProtocol, "drill report: not JSON: " + error.message()};
  try {
    return read_outcome(Field(&root, ""));
  } catch (const Exception& refusal) {
    return Error{refusal.code(), refusal.what()};
  }
}

}  // namespace dts::drill
