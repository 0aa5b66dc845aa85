#include "dts/runtime/doors.h"

namespace dts::runtime {
namespace {

constexpr Duration kReviveInterval = std::chrono::milliseconds(500);

}  // namespace

template <typename Matches>
std::shared_ptr<Door> Doors::find(Matches matches) {
  std::erase_if(doors_, [](const auto& door) { return door.expired(); });
  for (const auto& weak : doors_) {
    if (auto door = weak.lock(); door->listener_ && door->listener_->alive() && matches(*door))
      return door;
  }
  return nullptr;
}

Result<std::shared_ptr<Door>> Doors::share(TransportKind kind, const transport::PathSpec& spec,
                                           const Address& address) {
  auto found = find([&](const Door& door) {
    const Address& at = door.address_;
    if (door.kind_ != kind) return false;
    if (address.port() == 0)
      return !door.for_application_ && door.spec_ == spec && at.with_port(0) == address;
    return at == address || (at.is_wildcard() && at.port() == address.port());
  });
  if (found) return found;
  return open(kind, spec, address);
}

Result<std::shared_ptr<Door>> Doors::open_for_application(const Address& address) {
  auto found = find([&](const Door& door) {
    return door.for_application_ && door.listener_id == 0 && door.address_ == address;
  });
  if (found) return found;
  auto door = open(TransportKind::kTcp, {}, address);
  if (door) (*door)->for_application_ = true;
  return door;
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

// A listener dies with its device. Peers keep dialling the same port, so it comes back there.
void Doors::revive() {
  std::erase_if(doors_, [](const auto& door) { return door.expired(); });
  for (const auto& weak : doors_) {
    const auto door = weak.lock();
    if (door->kind_ != TransportKind::kTcp) timer_.arm(site_.now() + kReviveInterval);
    if (door->listener_ && door->listener_->alive()) continue;
    door->listener_.reset();
    if (auto listener = site_.driver(door->kind_).listen(door->spec_, door->address_, *door)) {
      door->listener_ = std::move(*listener);
    }
  }
}

}  // namespace dts::runtime
