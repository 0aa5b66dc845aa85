// Paths that would fail together.
#include <fmt/core.h>

#include "tools/cli/doctor/judge.h"

namespace dts::doctor {
namespace {

// Everything that traffic over `interface` depends on, the nearest first.
std::vector<std::string> supports_of(const Facts& facts, const std::string& interface) {
  std::vector<std::string> names = {interface};
  std::vector<std::string> supports;
  for (std::size_t next = 0; next < names.size(); ++next) {
    supports.push_back("interface " + names[next]);
    const Link* link = facts.link(names[next]);
    if (link == nullptr) continue;
    if (!link->hardware.empty()) supports.push_back(link->hardware);
    for (const std::string& lower : link->lower) {
      if (std::ranges::count(names, lower) == 0) names.push_back(lower);
    }
  }
  return supports;
}

bool arp_may_cross(const Facts& facts, const InterfaceAddress& a, const InterfaceAddress& b) {
  const auto answers_any = [&](const InterfaceAddress& local) {
    const Link* link = facts.link(local.interface);
    return link != nullptr && link->answers_any_arp;
  };
  return a.address.family() == AF_INET && a.shares_subnet_with(b.address) &&
         (answers_any(a) || answers_any(b));
}

std::optional<Finding> judge_pair(const Facts& facts, const PathFacts& a, const PathFacts& b) {
  const auto warning = [&](std::string message, std::string fix) {
    return Finding{Status::kWarning, "shared_nic", a.config.name + ", " + b.config.name,
                   std::move(message), std::move(fix)};
  };
  const InterfaceAddress& local_a = a.placement->local;
  const InterfaceAddress& local_b = b.placement->local;
  if (a.way_out() == b.way_out() && local_a.interface != local_b.interface) {
    return warning(
        fmt::format("both are routed over interface {}, so they fail together", a.way_out()),
        "name each path's `interface` in the config, or correct the routes that "
        "`ip route get PEER from ADDRESS` shows");
  }
  const std::vector<std::string> under_a = supports_of(facts, a.way_out());
  const std::vector<std::string> under_b = supports_of(facts, b.way_out());
  if (const auto both = std::ranges::find_first_of(under_a, under_b); both != under_a.end()) {
    const std::string how = a.way_out() == b.way_out()
                                ? "both use"
                                : fmt::format("{} and {} both rest on", a.way_out(), b.way_out());
    return warning(fmt::format("{} {}, so they fail together", how, *both),
                   "give one of them an `interface` on another NIC; until then only a fault of "
                   "one transport is covered");
  }
  if (arp_may_cross(facts, local_a, local_b)) {
    return warning(fmt::format("{} and {} are on one subnet and answer ARP for each other, so both "
                               "paths may arrive over one of them",
                               local_a.interface, local_b.interface),
                   "give each its own subnet, or run `sysctl -w net.ipv4.conf.all.arp_ignore=1 "
                   "net.ipv4.conf.all.arp_announce=2`");
  }
  return std::nullopt;
}

}  // namespace

void judge_sharing(const Facts& facts, Findings& out) {
  const std::size_t before = out.size();
  if (facts.links_problem.code != Errc::kOk) {
    out.push_back({Status::kWarning, "shared_nic", "",
                   "what lies under the interfaces is unknown: " + facts.links_problem.message,
                   "let this process use netlink, so that `ip link` works"});
  }
  std::vector<const PathFacts*> placed;
  for (const PathFacts& path : facts.paths) {
    if (!path.placement) continue;
    for (const PathFacts* earlier : placed) {
      if (auto finding = judge_pair(facts, *earlier, path)) out.push_back(std::move(*finding));
    }
    placed.push_back(&path);
  }
  if (placed.size() > 1 && out.size() == before) {
    out.push_back({Status::kOk, "shared_nic", "", "no two paths share a NIC"});
  }
}

}  // namespace dts::doctor
