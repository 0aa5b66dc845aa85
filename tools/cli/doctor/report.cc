#include "tools/cli/doctor/report.h"

#include <fmt/core.h>

#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>

#include "base/units.h"
#include "dts/config/paths.h"
#include "dts/config/preload.h"
#include "dts/config/settings.h"
#include "tools/cli/text/escape.h"
#include "tools/cli/text/figures.h"

namespace dts::doctor {
namespace {

namespace json = boost::json;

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
  constexpr int kColours[] = {32, 33, 31};  // By Status: green, yellow, red.
  const std::string status = fmt::format("{:7}", to_string(finding.status));
  text += "  ";
  text += colour
              ? fmt::format("\033[{}m{}\033[0m", kColours[static_cast<int>(finding.status)], status)
              : status;
  add_line(text, "  {}{}{}: {}", finding.check, finding.subject.empty() ? "" : " ", finding.subject,
           finding.message);
  if (!finding.fix.empty()) add_line(text, "           fix: {}", finding.fix);
}

std::string count_of(const Findings& findings, Status status) {
  const std::string noun(to_string(status));
  return cli::counted(std::ranges::count(findings, status, &Finding::status), noun, noun + 's');
}

json::value text_of(std::string_view text) { return json::string(cli::plain(text)); }
json::value text_or_null(std::string_view text) { return text.empty() ? nullptr : text_of(text); }

json::object to_json(const PathConfig& path) {
  json::object object{{"name", text_of(path.name)},
                      {"transport", text_of(to_string(path.transport))}};
  if (!path.interface.empty()) object["interface"] = text_of(path.interface);
  if (!path.address.empty()) object["address"] = text_of(path.address.host());
  if (path.port != 0) object["port"] = path.port;
  if (path.port_last != 0) object["port"] = config::describe_ports(path);
  if (path.traffic_class) object["traffic_class"] = unsigned{*path.traffic_class};
  if (path.mtu != 0) object["mtu"] = path.mtu;
  if (path.carrier == Carrier::kUd) object["carrier"] = "ud";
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
    object[setting.name] = is_number ? json::value(*number) : text_of(shown);
  }
  object["key_file"] = text_of(config.key_file);
  json::array subnets;
  for (const Subnet& subnet : config.preload.subnets) {
    subnets.emplace_back(config::format_subnet(subnet));
  }
  object["preload"] = {{"subnets", std::move(subnets)},
                       {"unread_max", config::format_duration(config.preload.unread_max)},
                       {"spin", config::format_duration(config.preload.spin)}};
  json::array& paths = object["paths"].emplace_array();
  for (const PathConfig& path : dts::config::effective_paths(config))
    paths.emplace_back(to_json(path));
  return object;
}

json::object to_json(const PortListing& port) {
  json::array gids;
  for (const auto& [index, local] : port.gids) {
    gids.emplace_back(json::object{{"index", index},
                                   {"address", text_of(local.address.host())},
                                   {"interface", text_of(local.interface)}});
  }
  return {{"name", text_of(port.device)},
          {"port", port.number},
          {"protocol", text_of(port.protocol)},
          {"active", port.active},
          {"interface", text_or_null(port.interface)},
          {"mtu", port.mtu == 0 ? json::value() : json::value(port.mtu)},
          {"gids", std::move(gids)}};
}

json::object to_json(const Finding& finding, const Facts& facts) {
  json::object object{{"status", text_of(to_string(finding.status))},
                      {"check", text_of(finding.check)},
                      {"subject", text_or_null(finding.subject)},
                      {"message", text_of(finding.message)},
                      {"fix", text_or_null(finding.fix)}};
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
