#include "dts/cm/nic_lookup.h"

#include <algorithm>

#include "dts/cm/paths.h"

namespace dts::runtime {
namespace {

constexpr Duration kLifetime = std::chrono::seconds(2);

}  // namespace

std::string interface_with(const Address& local) {
  const auto addresses = interface_addresses();
  if (!addresses) return {};
  const auto found = std::ranges::find_if(
      *addresses, [&](const InterfaceAddress& entry) { return entry.address.same_host(local); });
  return found != addresses->end() ? found->interface : std::string();
}

void NicLookup::expire(TimePoint now) {
  if (now < expires_at_) return;
  interfaces_.reset();
  wired_addresses_.reset();
  egress_.clear();
  expires_at_ = now + kLifetime;
}

std::string NicLookup::interface_of(const Path& path, TimePoint now) {
  const auto& [local, remote] = path.last_pair;
  if (!path.spec.interface.empty() || remote.empty()) return path.spec.interface;
  // An RDMA device sends from the interface that has its address, whatever the routes say.
  const bool routed = path.transport == TransportKind::kTcp ||
                      (path.transport == TransportKind::kDatagram && !path.spec.over_ud);
  if (routed) return interface_towards(remote, local, now);
  expire(now);
  if (const auto known = egress_.find(local.host()); known != egress_.end()) return known->second;
  return egress_[local.host()] = interface_with(local);
}

std::string NicLookup::interface_towards(const Address& remote, const Address& local,
                                         TimePoint now) {
  expire(now);
  const std::string key = local.host() + ' ' + remote.host();
  if (const auto known = egress_.find(key); known != egress_.end()) return known->second;
  const std::optional<KernelRoute> route = look_up_route(remote, local);
  return egress_[key] = route ? route->interface : interface_with(local);
}

// Without the list, only the names can be compared.
const std::vector<NetworkInterface>& NicLookup::interfaces(TimePoint now) {
  expire(now);
  if (!interfaces_) {
    auto listed = list_interfaces();
    interfaces_ = listed ? std::move(*listed) : std::vector<NetworkInterface>();
  }
  return *interfaces_;
}

const std::vector<InterfaceAddress>& NicLookup::wired_addresses(TimePoint now) {
  const std::vector<NetworkInterface>& all = interfaces(now);
  if (wired_addresses_) return *wired_addresses_;
  auto listed = interface_addresses();
  if (!listed) return wired_addresses_.emplace();
  std::erase_if(*listed, [&](const InterfaceAddress& own) {
    const auto found = std::ranges::find(all, own.interface, &NetworkInterface::name);
    return found != all.end() && found->has_no_wire;
  });
  return wired_addresses_.emplace(std::move(*listed));
}

bool NicLookup::has_hardware(const std::string& interface, TimePoint now) {
  const std::vector<NetworkInterface>& all = interfaces(now);
  return std::ranges::any_of(all, [&](const NetworkInterface& nic) {
    return !nic.hardware.empty() && common_support(all, interface, nic.name);
  });
}

std::optional<std::string> NicLookup::shared_by(const std::string& one, const std::string& other,
                                                TimePoint now) {
  if (one.empty() || other.empty() || one == "lo" || other == "lo") return std::nullopt;
  return common_support(interfaces(now), one, other);
}

}  // namespace dts::runtime
