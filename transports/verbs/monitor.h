// Reads each device's events on the background thread and tells every worker.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/reactor.h"
#include "transports/verbs/device.h"

namespace dts::transport::verbs {

// An asynchronous event of a device. Its pointers are only for comparing: their objects may be
// gone.
struct DeviceEvent {
  enum class Kind { kGone, kPortDown, kPortUp, kGidsChanged, kQueueBroken, kPairBroken };

  Kind kind = Kind::kGone;
  std::weak_ptr<Device> device;
  std::uint8_t port = 0;
  std::vector<Gid> gids;       // kGidsChanged: those that remain.
  const ibv_cq* cq = nullptr;  // kQueueBroken.
  rdma_cm_id* id = nullptr;    // kPairBroken.
  std::uint32_t pair_number = 0;
  std::string cause;

  bool is_of(const std::shared_ptr<Device>& other) const {
    return !device.owner_before(other) && !other.owner_before(device);
  }
  // Why nothing can use `on` any more, if that is what this event says.
  std::optional<Error> ends(const Port& on) const;
};

// Watches the open devices for asynchronous events and for removal. Devices owns it, and only the
// background thread calls it.
class Monitor {
 public:
  using Report = std::function<void(const DeviceEvent&)>;

  Monitor(Reactor& reactor, Report report);

  // Holds the device until it reports kGone.
  void watch(const std::shared_ptr<Device>& device);
  void watch_removal(const std::shared_ptr<Device>& device);  // Once it is activated.

 private:
  struct Watched;

  void read_device_event(const std::shared_ptr<Device>& device);
  void read_removal(const std::shared_ptr<Device>& device);
  void check_presence();
  void lose(std::shared_ptr<Device> device, std::string_view how);

  Reactor& reactor_;
  Report report_;
  std::map<std::shared_ptr<Device>, std::shared_ptr<Watched>> watched_;
  Timer presence_;
};

}  // namespace dts::transport::verbs
