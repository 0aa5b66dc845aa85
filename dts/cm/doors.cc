#include "dts/cm/doors.h"

#include <net/if.h>

#include <array>

#include "base/log.h"
#include "dts/config/paths.h"

namespace dts::runtime {
namespace {

constexpr Duration kReviveInterval = std::chrono::milliseconds(500);
constexpr Duration kPortRetryInterval = std::chrono::seconds(1);

}  // namespace

void Door::keep_alternate(const std::shared_ptr<Door>& door) {
  if (listener_id == 0 || door->for_application_) return;
  std::erase_if(alternates_, [](const auto& each) { return !each->listener_; });
  alternates_.insert(door);
}

template <typename Matches>
std::shared_ptr<Door> Doors::find(Matches matches) {
  std::erase_if(doors_, [](const auto& door) { return door.expired(); });
  for (const auto& weak : doors_) {
    if (auto door = weak.lock(); matches(*door) && is_open(*door)) return door;
  }
  return nullptr;
}

Result<std::shared_ptr<Door>> Doors::share(TransportKind kind, const transport::PathSpec& spec,
                                           const Address& address) {
  auto found = find([&](const Door& door) {
    return door.kind_ == kind && !door.for_application_ && door.spec_ == spec &&
           door.address_.with_port(0) == address;
  });
  if (found) return found;
  return open(kind, spec, address);
}

Result<std::shared_ptr<Door>> Doors::share_for_path(const PathConfig& path,
                                                    const transport::PathSpec& spec,
                                                    const Address& host) {
  if (path.port == 0) return share(path.transport, spec, host);
  const unsigned last = std::max(path.port, path.port_last);
  auto found = find([&](const Door& door) {
    const Address& at = door.address_;
    return door.kind_ == path.transport && at.port() >= path.port && at.port() <= last &&
           (at.same_host(host) || at.is_wildcard());
  });
  if (found) return found;

  TimePoint& taken_until = ports_taken_until_[&path];
  if (site_.now() < taken_until) return share(path.transport, spec, host);
  Error why;
  for (unsigned port = path.port; port <= last; ++port) {
    auto door = open(path.transport, spec, host.with_port(port));
    if (door || door.code() == Errc::kExhausted) return door;
    why = door.error();
  }
  // If any port fails too, the fault is not the ports'.
  auto door = share(path.transport, spec, host);
  if (!door) return door;
  if (std::exchange(taken_until, site_.now() + kPortRetryInterval) == TimePoint()) {
    log::warning(
        "path {} listens at {}, which a firewall may block, instead of at port {}: {}; "
        "each worker needs a port, so give a range such as `port: 7472-7535`",
        path.name, (*door)->address().to_string(), config::describe_ports(path), why.message);
  }
  return door;
}

Result<std::shared_ptr<Door>> Doors::open_for_application(const Address& address) {
  auto door = find([&](const Door& each) {
    return each.for_application_ && each.listener_id == 0 && each.address_ == address;
  });
  if (!door) {
    // The number in a link-local address changes if its interface is made again; the name does not.
    std::array<char, IF_NAMESIZE> interface {};
    if (address.scope() != 0) if_indextoname(address.scope(), interface.data());
    auto opened = open(TransportKind::kTcp, {.interface = interface.data()}, address);
    if (!opened) return opened;
    door = std::move(*opened);
  }
  door->for_application_ = true;
  door->token = random_u64() | 1;
  return door;
}

std::shared_ptr<Door> Doors::find_listener(std::uint64_t token) {
  for (const auto& weak : doors_) {
    if (auto door = weak.lock(); door && door->token == token) return door;
  }
  return nullptr;
}

Result<std::shared_ptr<Door>> Doors::open(TransportKind kind, const transport::PathSpec& spec,
                                          const Address& address) {
  auto door = std::make_shared<Door>(porter_, kind);
  auto listener = site_.driver(kind).listen(spec, address, *door);
  if (!listener) return listener.error();
  door->listener_ = std::move(*listener);
  door->address_ = door->listener_->address();
  door->spec_ = spec;
  doors_.push_back(door);
  if (timer_.due() == kNever) timer_.arm(site_.now() + kReviveInterval);
  return door;
}

// A listener dies with its device or interface. Peers keep dialling the same port, so it comes back
// there.
bool Doors::is_open(Door& door) {
  if (door.listener_ && door.listener_->alive()) return true;
  door.listener_.reset();
  auto listener = site_.driver(door.kind_).listen(door.spec_, door.address_, door);
  if (!listener) return false;
  door.listener_ = std::move(*listener);
  door.address_ = door.listener_->address();
  return true;
}

void Doors::revive() {
  std::erase_if(doors_, [](const auto& door) { return door.expired(); });
  for (const auto& weak : doors_) {
    const auto door = weak.lock();
    if (door->kind_ == TransportKind::kTcp && door->spec_.interface.empty()) continue;
    timer_.arm(site_.now() + kReviveInterval);
    is_open(*door);
  }
}

}  // namespace dts::runtime
