// Paths that would fail together.
#include <fmt/format.h>

#include "tools/cli/doctor/checks.h"

namespace dts::doctor {
namespace {

Ipv4Settings settings_of(const Facts& facts, const InterfaceAddress& local) {
  const auto found = facts.ipv4.find(local.interface);
  return found != facts.ipv4.end() ? found->second : Ipv4Settings{};
}

std::optional<Finding> check_pair(const Facts& facts, const PathFacts& a, const PathFacts& b) {
  const auto warning = [&](std::string message, std::string fix) {
    return Finding{Status::kWarning, "shared_nic", a.config.name + ", " + b.config.name,
                   std::move(message), std::move(fix)};
  };
  const InterfaceAddress& local_a = a.placement->local;
  const InterfaceAddress& local_b = b.placement->local;
  if (a.egress() == b.egress() && local_a.interface != local_b.interface) {
    return warning(
        fmt::format("both are routed over interface {}, so they fail together", a.egress()),
        "name each path's `interface` in the config, or correct the routes that "
        "`ip route get PEER from ADDRESS` shows");
  }
  if (const auto both = common_support(facts.interfaces, a.egress(), b.egress())) {
    const std::string how = a.egress() == b.egress()
                                ? "both use"
                                : fmt::format("{} and {} both rest on", a.egress(), b.egress());
    return warning(fmt::format("{} {}, so they fail together", how, *both),
                   "give one of them an `interface` on another NIC; until then only a fault of "
                   "one transport is covered");
  }
  if (local_a.address.family() != AF_INET || !local_a.shares_subnet_with(local_b.address)) {
    return {};
  }
  const Ipv4Settings of_a = settings_of(facts, local_a);
  const Ipv4Settings of_b = settings_of(facts, local_b);
  const std::string both =
      fmt::format("{} and {} are on one subnet", local_a.interface, local_b.interface);
  const bool filters = of_a.strict_rp_filter || of_b.strict_rp_filter;
  const std::string filtering =
      "rp_filter is 1, so the kernel drops what arrives on the one that its route does not name";
  if (of_a.answers_any_arp || of_b.answers_any_arp) {
    return warning(both +
                       " and answer ARP for each other, so both paths may arrive over one of them" +
                       (filters ? "; and " + filtering : ""),
                   "give each its own subnet, or run `sysctl -w net.ipv4.conf.all.arp_ignore=1 "
                   "net.ipv4.conf.all.arp_announce=2 net.ipv4.conf.all.rp_filter=2`");
  }
  if (filters) {
    return warning(both + ", and " + filtering,
                   "give each its own subnet or its own routing table, or run `sysctl -w "
                   "net.ipv4.conf.all.rp_filter=2`");
  }
  return std::nullopt;
}

}  // namespace

void check_sharing(const Facts& facts, Findings& out) {
  const std::size_t before = out.size();
  if (facts.interfaces_problem.code != Errc::kOk) {
    out.push_back({Status::kWarning, "shared_nic", "",
                   "what lies under the interfaces is unknown: " + facts.interfaces_problem.message,
                   "let this process use netlink, so that `ip link` works"});
  }
  std::vector<const PathFacts*> placed;
  for (const PathFacts& path : facts.paths) {
    if (!path.placement) continue;
    for (const PathFacts* earlier : placed) {
      if (auto finding = check_pair(facts, *earlier, path)) out.push_back(std::move(*finding));
    }
    placed.push_back(&path);
  }
  // Of the paths that dts has chosen by itself, two that are apart are enough.
  const std::size_t pairs = placed.size() * (placed.size() - 1) / 2;
  if (facts.config.paths.empty() && out.size() > before && out.size() - before < pairs &&
      facts.interfaces_problem.code == Errc::kOk) {
    out.resize(before);
    out.push_back({Status::kOk, "shared_nic", "", "the paths use more than one NIC"});
  } else if (placed.size() > 1 && out.size() == before) {
    out.push_back({Status::kOk, "shared_nic", "", "no two paths share a NIC"});
  }
}

}  // namespace dts::doctor
