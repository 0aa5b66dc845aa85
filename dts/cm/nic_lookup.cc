#include "dts/cm/nic_lookup.h"

#include <algorithm>

namespace dts::runtime {
namespace {

constexpr Duration kLifetime = std::chrono::seconds(2);

std::string interface_with(const Address& local) {
  const auto addresses = interface_addresses();
  if (!addresses) return {};
  const auto found = std::ranges::find_if(
      *addresses, [&](const InterfaceAddress& entry) { return entry.address.same_host(local); });
  return found != addresses->end() ? found->interface : std::string();
}

}  // namespace

void NicLookup::expire(TimePoint now) {
  if (now < expires_at_) return;
  interfaces_.reset();
  egress_.clear();
  expires_at_ = now + kLifetime;
}

std::string NicLookup::interface_of(const Path& path, TimePoint now) {
  const auto& [local, remote] = path.last_pair;
  if (!path.spec.interface.empty() || remote.empty()) return path.spec.interface;
  expire(now);
  // An RDMA device sends from the interface that has its address, whatever the routes say.
  const bool routed = path.transport == TransportKind::kTcp ||
                      (path.transport == TransportKind::kDatagram && !path.spec.over_ud);
  const std::string key = local.host() + ' ' + (routed ? remote.host() : "");
  if (const auto known = egress_.find(key); known != egress_.end()) return known->second;
  return egress_[key] =
             routed ? look_up_route(remote, local).value_or(KernelRoute{}).interface : interface_with(local);
}

std::optional<std::string> NicLookup::shared_by(const std::string& one, const std::string& other,
                                                TimePoint now) {
  if (one.empty() || other.empty() || one == "lo" || other == "lo") return std::nullopt;
  expire(now);
  if (!interfaces_) {
    auto listed = list_interfaces();
    // Without the list, only the names can be compared.
    interfaces_ = listed ? std::move(*listed) : std::vector<NetworkInterface>();
  }
  return common_support(*interfaces_, one, other);
}

}  // namespace dts::runtime
