#include "base/topology.h"

#include <fmt/format.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <netlink/msg.h>
#include <netlink/netlink.h>
#include <netlink/route/link.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstring>
#include <memory>
#include <span>

#include "base/fd.h"

namespace dts {
namespace {

template <auto kFree>
struct Free {
  void operator()(auto* object) const { kFree(object); }
};
using Netlink = std::unique_ptr<nl_sock, Free<nl_socket_free>>;

Error netlink_error(int status) {
  return {Errc::kSystem, std::string("netlink: ") + nl_geterror(status)};
}

Result<Netlink> open_netlink() {
  Netlink netlink(nl_socket_alloc());
  const int status = netlink ? nl_connect(netlink.get(), NETLINK_ROUTE) : -NLE_NOMEM;
  if (status < 0) return netlink_error(status);
  return netlink;
}

// Through ethtool, because /sys/class/net may be that of another namespace.
std::string card_of(const std::string& interface) {
  ethtool_drvinfo driver{.cmd = ETHTOOL_GDRVINFO};
  ifreq request{};
  interface.copy(request.ifr_name, IFNAMSIZ - 1);
  request.ifr_data = reinterpret_cast<char*>(&driver);
  const Fd any(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  if (ioctl(any.get(), SIOCETHTOOL, &request) != 0) return {};
  const std::string bus(driver.bus_info, strnlen(driver.bus_info, sizeof driver.bus_info));
  if (bus.find(':') == std::string::npos) return {};

  // A virtual function belongs to its physical one, and those of a card differ only after the dot.
  const std::string device = "/sys/bus/pci/devices/" + bus;
  std::array<char, PATH_MAX> resolved{};
  if (realpath((device + "/physfn").c_str(), resolved.data()) == nullptr &&
      realpath(device.c_str(), resolved.data()) == nullptr) {
    return {};
  }
  const std::string function = std::strrchr(resolved.data(), '/') + 1;
  return "PCI card " + function.substr(0, function.rfind('.'));
}

// Everything that traffic over `interface` depends on, the nearest first.
std::vector<std::string> supports_of(const std::vector<NetworkInterface>& all,
                                     const std::string& interface) {
  std::vector<std::string> names = {interface};
  std::vector<std::string> supports;
  for (std::size_t next = 0; next < names.size(); ++next) {
    supports.push_back("interface " + names[next]);
    const auto found = std::ranges::find(all, names[next], &NetworkInterface::name);
    if (found == all.end()) continue;
    if (!found->hardware.empty()) supports.push_back(found->hardware);
    for (const std::string& lower : found->lower) {
      if (std::ranges::count(names, lower) == 0) names.push_back(lower);
    }
  }
  return supports;
}

std::string_view kind_of(rtnl_link* raw) {
  const char* type = rtnl_link_get_type(raw);
  return type != nullptr ? type : "";
}

bool is_tunnel(std::string_view kind) {
  constexpr std::array<std::string_view, 14> kTunnels = {
      "tun",    "wireguard", "vxlan",     "geneve", "ipip", "sit",  "gre",
      "gretap", "ip6gre",    "ip6gretap", "ip6tnl", "vti",  "vti6", "xfrm"};
  return std::ranges::count(kTunnels, kind) != 0;
}

bool has_wired_member(rtnl_link* bridge, const std::vector<rtnl_link*>& all) {
  return std::ranges::any_of(all, [&](rtnl_link* other) {
    return rtnl_link_get_master(other) == rtnl_link_get_ifindex(bridge) &&
           kind_of(other) != "veth" && !is_tunnel(kind_of(other));
  });
}

NetworkInterface describe(rtnl_link* raw, const std::vector<rtnl_link*>& all) {
  NetworkInterface link{.name = rtnl_link_get_name(raw),
                        .up = (rtnl_link_get_flags(raw) & IFF_UP) != 0,
                        .carrier = rtnl_link_get_carrier(raw) != 0,
                        .mtu = rtnl_link_get_mtu(raw)};

  const std::string_view kind = kind_of(raw);
  link.has_no_wire = is_tunnel(kind) || (kind == "bridge" && !has_wired_member(raw, all));
  if (kind.empty()) link.hardware = card_of(link.name);
  // A veth's link is its far end, not something under it.
  int parent = kind == "veth" ? 0 : rtnl_link_get_link(raw);
  if (std::int32_t space = 0; parent != 0 && rtnl_link_get_link_netnsid(raw, &space) == 0) {
    link.hardware = fmt::format("interface number {} of network namespace {}", parent, space);
    parent = 0;
  }
  if (kind == "veth" || kind == "vrf") return link;
  for (rtnl_link* other : all) {
    const bool member = rtnl_link_get_master(other) == rtnl_link_get_ifindex(raw);
    if (member || rtnl_link_get_ifindex(other) == parent) {
      link.lower.emplace_back(rtnl_link_get_name(other));
    }
  }
  return link;
}

// The bytes of the host alone, within a socket address.
std::span<char> host_bytes(sockaddr_storage& storage) {
  if (storage.ss_family == AF_INET) {
    return {reinterpret_cast<char*>(&reinterpret_cast<sockaddr_in&>(storage).sin_addr), 4};
  }
  return {reinterpret_cast<char*>(&reinterpret_cast<sockaddr_in6&>(storage).sin6_addr), 16};
}

// Returns the address's length in bits.
std::uint8_t put_host(nl_msg* message, int attribute, const Address& address) {
  sockaddr_storage storage{};
  std::memcpy(&storage, address.data(), address.size());
  const std::span<char> host = host_bytes(storage);
  nla_put(message, attribute, static_cast<int>(host.size()), host.data());
  return static_cast<std::uint8_t>(host.size() * CHAR_BIT);
}

int read_route(nl_msg* message, void* result) {
  nlmsghdr* header = nlmsg_hdr(message);
  const nlattr* index = nlmsg_find_attr(header, sizeof(rtmsg), RTA_OIF);
  std::array<char, IF_NAMESIZE> name{};
  if (index == nullptr || if_indextoname(nla_get_u32(index), name.data()) == nullptr) return NL_OK;
  sockaddr_storage source{};
  if (const nlattr* preferred = nlmsg_find_attr(header, sizeof(rtmsg), RTA_PREFSRC)) {
    source.ss_family = static_cast<const rtmsg*>(nlmsg_data(header))->rtm_family;
    nla_memcpy(host_bytes(source).data(), preferred, static_cast<int>(host_bytes(source).size()));
  }
  *static_cast<std::optional<KernelRoute>*>(result) =
      KernelRoute{name.data(), Address::from_sockaddr(reinterpret_cast<const sockaddr*>(&source))};
  return NL_OK;
}

}  // namespace

Result<std::vector<NetworkInterface>> list_interfaces() {
  const auto netlink = open_netlink();
  if (!netlink) return netlink.error();
  nl_cache* cache = nullptr;
  if (const int status = rtnl_link_alloc_cache(netlink->get(), AF_UNSPEC, &cache); status < 0) {
    return netlink_error(status);
  }
  const std::unique_ptr<nl_cache, Free<nl_cache_free>> owner(cache);
  std::vector<rtnl_link*> all;
  for (nl_object* at = nl_cache_get_first(cache); at != nullptr; at = nl_cache_get_next(at)) {
    all.push_back(reinterpret_cast<rtnl_link*>(at));
  }
  std::vector<NetworkInterface> links;
  links.reserve(all.size());
  for (rtnl_link* raw : all) links.push_back(describe(raw, all));
  return links;
}

std::optional<KernelRoute> look_up_route(const Address& to, const Address& from) {
  const auto netlink = open_netlink();
  const std::unique_ptr<nl_msg, Free<nlmsg_free>> message(nlmsg_alloc_simple(RTM_GETROUTE, 0));
  if (!netlink || !message || to.empty()) return std::nullopt;
  auto* request = static_cast<rtmsg*>(nlmsg_reserve(message.get(), sizeof(rtmsg), NLMSG_ALIGNTO));
  *request = {.rtm_family = static_cast<std::uint8_t>(to.family())};
  request->rtm_dst_len = put_host(message.get(), RTA_DST, to);
  if (from.family() == to.family()) request->rtm_src_len = put_host(message.get(), RTA_SRC, from);
  if (to.scope() != 0) nla_put_u32(message.get(), RTA_OIF, to.scope());

  std::optional<KernelRoute> route;
  nl_socket_modify_cb(netlink->get(), NL_CB_VALID, NL_CB_CUSTOM, read_route, &route);
  if (nl_send_auto(netlink->get(), message.get()) >= 0) nl_recvmsgs_default(netlink->get());
  return route;
}

std::optional<std::string> common_support(const std::vector<NetworkInterface>& all,
                                          const std::string& one, const std::string& other) {
  const std::vector<std::string> supports = supports_of(all, one);
  const auto both = std::ranges::find_first_of(supports, supports_of(all, other));
  return both != supports.end() ? std::optional(*both) : std::nullopt;
}

bool runs_over(const std::vector<NetworkInterface>& all, const std::string& interface,
               const std::string& lower) {
  return std::ranges::count(supports_of(all, interface), "interface " + lower) != 0;
}

}  // namespace dts
