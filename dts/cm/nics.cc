#include "dts/cm/nics.h"

#include <algorithm>

namespace dts::runtime {
namespace {

constexpr Duration kLifetime = std::chrono::seconds(2);

std::string holder_of(const Address& local) {
  const auto addresses = interface_addresses();
  if (!addresses) return {};
  const auto found = std::ranges::find_if(
      *addresses, [&](const InterfaceAddress& entry) { return entry.address.same_host(local); });
  return found != addresses->end() ? found->interface : std::string();
}

}  // namespace

void Nics::expire(TimePoint now) {
  if (now < expires_at_) return;
  interfaces_.reset();
  ways_out_.clear();
  expires_at_ = now + kLifetime;
}

std::string Nics::interface_of(const Path& route, TimePoint now) {
  const auto& [local, remote] = route.linked;
  if (!route.spec.interface.empty() || remote.empty()) return route.spec.interface;
  expire(now);
  // An RDMA device sends from the interface that has its address, whatever the routes say.
  const bool routed = route.transport == TransportKind::kTcp ||
                      (route.transport == TransportKind::kDatagram && !route.spec.over_ud);
  const std::string key = local.host() + ' ' + (routed ? remote.host() : "");
  if (const auto known = ways_out_.find(key); known != ways_out_.end()) return known->second;
  return ways_out_[key] =
             routed ? look_up_route(remote, local).value_or(KernelRoute{}).interface : holder_of(local);
}

std::optional<std::string> Nics::shared_by(const std::string& one, const std::string& other,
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
