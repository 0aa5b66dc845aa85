#include "tools/cli/doctor/report.h"

#include <fmt/format.h>

#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>

#include "base/units.h"
#include "dts/config/encrypt.h"
#include "dts/config/paths.h"
#include "dts/config/preload.h"
#include "dts/config/settings.h"
#include "tools/cli/text/escape.h"
#include "tools/cli/text/figures.h"
#include "tools/cli/text/json.h"

namespace dts::doctor {
namespace {

namespace json = boost::json;
using cli::json_text;
using cli::json_text_or_null;

template <typename... Args>
void add_line(std::string& text, fmt::format_string<Args...> format, Args&&... args) {
  text += cli::plain(fmt::format(format, std::forward<Args>(args)...)) + '\n';
}

void add_devices(std::string& text, const Facts& facts) {
  text += facts.rdma.ports.empty() ? "RDMA devices\n  none\n" : "RDMA devices\n";
  for (const PortListing& port : facts.rdma.ports) {
    add_line(text, "  {}  {}{}, {}{}{}", port.name(), port.protocol,
             port.supported ? "" : " (which dts does not use)", port.active ? "active" : "down",
             port.interface.empty() ? "" : ", on " + port.interface,
             port.mtu == 0 ? "" : fmt::format(", path MTU {}", port.mtu));
    for (const auto& [index, local] : port.gids) {
      add_line(text, "    GID {}  {} on {}", index, local.address.host(), local.interface);
    }
  }
}

void add_settings(std::string& text, const Config& config) {
  text += "\nSettings\n";
  for (const config::Setting& setting : config::settings()) {
    const std::string value = setting.show(config);
    const std::string fallback = setting.show({});
    const std::string pair = fmt::format("{}: {}", setting.name, value);
    add_line(text, "  {:24} # {}{}", pair, value == fallback ? "" : "Default " + fallback + ". ",
             setting.help);
  }
}

void add_finding(std::string& text, const Finding& finding, bool colour) {
  using cli::Tone;
  constexpr Tone kTones[] = {Tone::kGood, Tone::kWarning, Tone::kBad};  // By Status.
  text += "  " + cli::toned(fmt::format("{:7}", to_string(finding.status)),
                            kTones[static_cast<int>(finding.status)], colour);
  add_line(text, "  {}{}{}: {}", finding.check, finding.subject.empty() ? "" : " ", finding.subject,
           finding.message);
  if (!finding.fix.empty()) add_line(text, "           fix: {}", finding.fix);
}

std::string count_of(const Findings& findings, Status status) {
  const std::string noun(to_string(status));
  return cli::counted(std::ranges::count(findings, status, &Finding::status), noun, noun + 's');
}

json::object to_json(const PathConfig& path) {
  json::object object{{"name", json_text(path.name)},
                      {"transport", json_text(to_string(path.transport))}};
  if (!path.interface.empty()) object["interface"] = json_text(path.interface);
  if (!path.address.empty()) object["address"] = json_text(path.address.host());
  if (path.port != 0) object["port"] = path.port;
  if (path.port_last != 0) object["port"] = config::describe_ports(path);
  if (path.traffic_class) object["traffic_class"] = unsigned{*path.traffic_class};
  if (path.mtu != 0) object["mtu"] = path.mtu;
  if (path.carrier == Carrier::kUd) object["carrier"] = "ud";
  if (path.encrypt != Encryption::kAuto)
    object["encrypt"] = json_text(config::describe(path.encrypt));
  if (path.gid_index) object["gid_index"] = unsigned{*path.gid_index};
  return object;
}

// Sizes and counts are numbers, and durations keep their unit, so that this is itself a config.
json::object to_json(const Config& config) {
  json::object object;
  for (const config::Setting& setting : config::settings()) {
    const std::string shown = setting.show(config);
    const auto number = config::parse_size(shown);
    const bool is_number =
        number && config::parse_size(setting.show({})) && !config::parse_duration(setting.show({}));
    object[setting.name] = is_number ? json::value(*number) : json_text(shown);
  }
  object["key_file"] = json_text(config.key_file);
  json::array subnets;
  for (const Subnet& subnet : config.preload.subnets) {
    subnets.emplace_back(config::format_subnet(subnet));
  }
  object["preload"] = {{"subnets", std::move(subnets)},
                       {"unread_max", config::format_duration(config.preload.unread_max)},
                       {"spin", config::format_duration(config.preload.spin)}};
  json::array& paths = object["paths"].emplace_array();
  for (const PathConfig& path : dts::config::effective_paths(config)) {
    paths.emplace_back(to_json(path));
  }
  return object;
}

json::object to_json(const PortListing& port) {
  json::array gids;
  for (const auto& [index, local] : port.gids) {
    gids.emplace_back(json::object{{"index", index},
                                   {"address", json_text(local.address.host())},
                                   {"interface", json_text(local.interface)}});
  }
  return {{"name", json_text(port.device)},
          {"port", port.number},
          {"protocol", json_text(port.protocol)},
          {"active", port.active},
          {"interface", json_text_or_null(port.interface)},
          {"mtu", port.mtu == 0 ? json::value() : json::value(port.mtu)},
          {"gids", std::move(gids)}};
}

json::object to_json(const Finding& finding, const Facts& facts) {
  json::object object{{"status", json_text(to_string(finding.status))},
                      {"check", json_text(finding.check)},
                      {"subject", json_text_or_null(finding.subject)},
                      {"message", json_text(finding.message)},
                      {"fix", json_text_or_null(finding.fix)}};
  if (finding.check != "peer" || finding.status != Status::kOk) return object;
  for (const PathFacts& path : facts.paths) {
    if (path.config.name != finding.subject) continue;
    object["round_trip_us"] =
        std::chrono::ceil<std::chrono::microseconds>(path.attempt->round_trip).count();
  }
  return object;
}

}  // namespace

std::string report_as_text(const Facts& facts, const Findings& findings, bool colour) {
  std::string text;
  add_devices(text, facts);
  if (facts.config_problem.code == Errc::kOk) add_settings(text, facts.config);
  text += "\nFindings\n";
  for (const Finding& finding : findings) add_finding(text, finding, colour);
  return text + fmt::format("\n{}, {}\n", count_of(findings, Status::kError),
                            count_of(findings, Status::kWarning));
}

std::string report_as_json(const Facts& facts, const Findings& findings) {
  json::object report{{"config", nullptr}};
  if (facts.config_problem.code == Errc::kOk) report["config"] = to_json(facts.config);
  json::array& devices = report["devices"].emplace_array();
  for (const PortListing& port : facts.rdma.ports) devices.emplace_back(to_json(port));
  json::array& listed = report["findings"].emplace_array();
  for (const Finding& finding : findings) listed.emplace_back(to_json(finding, facts));
  return json::serialize(report) + '\n';
}

}  // namespace dts::doctor
