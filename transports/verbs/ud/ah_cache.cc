#include "transports/verbs/ud/ah_cache.h"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

namespace dts::transport::verbs::ud {
namespace {

constexpr std::size_t kHostsMax = 16'384;
// A handle keeps the next hop's MAC address for good, and a new link may be the sign that the
// address has changed. So only a burst of new links shares old handles; a later link renews them
// for all.
constexpr Duration kRenewAfter = std::chrono::seconds(1);
constexpr std::uint8_t kHopLimit = 64;

}  // namespace

Result<AhCache::Entry> AhCache::acquire(const Port& port, const Address& host, TimePoint now) {
  const GidBytes gid = gid_of(host);
  Entry entry = hosts_.find(gid);
  const bool is_new = entry == hosts_.end();
  const std::size_t hosts_max =
      std::min(kHostsMax, static_cast<std::size_t>(port.device->limits().max_ah) / kLanes);
  if (is_new && hosts_.size() >= hosts_max) {
    return Error{Errc::kExhausted, fmt::format("a worker reaches at most {} hosts over UD on {}",
                                               hosts_max, port.device->name())};
  }
  if (is_new || now - entry->second.made_at >= kRenewAfter) {
    auto handles = make_handles(port, host);
    if (!handles) return handles.error();
    entry = hosts_.try_emplace(gid).first;
    entry->second.handles = std::move(*handles);
    entry->second.made_at = now;
  }
  ++entry->second.users;
  return entry;
}

void AhCache::release(Entry entry) {
  if (--entry->second.users == 0) hosts_.erase(entry);
}

void AhCache::close() {
  for (auto& [gid, host] : hosts_) host.handles.reset();
}

Result<std::shared_ptr<const AhSet>> AhCache::make_handles(const Port& port,
                                                           const Address& host) const {
  ibv_ah_attr attributes{.grh = {.sgid_index = static_cast<std::uint8_t>(port.gid_index),
                                 .hop_limit = kHopLimit,
                                 .traffic_class = traffic_class_},
                         .is_global = 1,
                         .port_num = port.number};
  std::memcpy(attributes.grh.dgid.raw, gid_of(host).data(), sizeof attributes.grh.dgid.raw);
  AhSet handles{port.device};
  for (std::size_t lane = 0; lane < kLanes; ++lane) {
    attributes.grh.flow_label = flow_label(seed_, lane);
    handles.by_lane[lane].reset(ibv_create_ah(port.device->domain(), &attributes));
    if (!handles.by_lane[lane]) {
      const int error_number = errno;
      return call_error("ibv_create_ah for " + host.host(), port.device->name(), error_number);
    }
  }
  return std::make_shared<const AhSet>(std::move(handles));
}

}  // namespace dts::transport::verbs::ud
