// What a transport's workers share: the open devices, their regions and the background thread.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "base/time.h"
#include "transports/verbs/background.h"
#include "transports/verbs/counter_sampler.h"
#include "transports/verbs/device.h"
#include "transports/verbs/monitor.h"
#include "transports/verbs/registrations.h"

namespace dts::transport::verbs {

// Finds and opens devices, and passes their events on to subscribers. A Transport owns it, and any
// thread may call it. It opens nothing, and starts no thread, until survey() finds a device.
class Devices {
 public:
  struct Survey {
    std::vector<Port> ports;         // Every address of this network namespace that has a GID.
    std::vector<std::string> names;  // Of the devices that could be queried.
    Error obstacle;                  // Why some device, or every one, could not be; else kOk.
  };
  enum class Age { kRecent, kFresh };

  // It takes only the devices that speak `protocol`.
  explicit Devices(const RdmaProtocol& protocol = kRoce,
                   std::shared_ptr<Registrations> registrations = std::make_shared<Registrations>())
      : protocol_(protocol), registrations_(std::move(registrations)) {}
  ~Devices();

  const RdmaProtocol& protocol() const { return protocol_; }

  Survey survey(Age age);
  Result<> activate(const Port& port);
  // It lasts as long as this object.
  CounterSampler& counter_sampler(const Port& port);

  // `report` runs on the background thread, and never after unsubscribe() has returned.
  void subscribe(const void* subscriber, Monitor::Report report);
  void unsubscribe(const void* subscriber);

  Registrations& registrations() { return *registrations_; }
  Background& background() { return background_; }

 private:
  Survey take_survey();
  Result<> add_ports(ibv_device& listed, const std::vector<InterfaceAddress>& addresses,
                     Survey& survey);
  Result<std::shared_ptr<Device>> open(ibv_device& listed);
  void on_event(const DeviceEvent& event);

  const RdmaProtocol& protocol_;
  std::shared_ptr<Registrations> registrations_;
  Background background_;
  std::unique_ptr<Monitor> monitor_;  // Only the background thread calls it.

  std::mutex mutex_;
  struct Open {
    std::shared_ptr<Device> device;
    bool activated = false;
  };
  std::map<const ibv_device*, Open> open_;
  std::map<std::string, CounterSampler> counter_samplers_;  // By the port's directory in sysfs.
  Survey recent_;
  TimePoint recent_until_{};
  std::map<const void*, Monitor::Report> subscribers_;
};

}  // namespace dts::transport::verbs
