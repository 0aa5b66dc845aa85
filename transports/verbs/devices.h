// What a transport's workers share: the open devices, their regions and their threads.
#pragma once

#include <functional>
#include <future>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "base/time.h"
#include "transports/verbs/counter_sampler.h"
#include "transports/verbs/device.h"
#include "transports/verbs/monitor.h"
#include "transports/verbs/registrations.h"

namespace dts::transport::verbs {

// Finds and opens devices, and passes their events on to subscribers. A Transport owns it, and any
// thread may call it. It opens nothing, and starts no thread, until survey() finds a device.
//
// Devices are opened in their pools. The first survey comes before the context has a connection, so
// it can wait for them. A later one leaves out a device that is slow to open, until it has.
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
  // Until this time, a caller may wait for a device without holding up a connection.
  TimePoint patient_until() const { return patient_until_; }
  // It lasts as long as this object.
  CounterSampler& counter_sampler(const Port& port);

  // Destroys the id of a dial that no listener wants, in its device's pool.
  void discard(CmId id);

  // `report` runs on another thread, and never after unsubscribe() has returned.
  void subscribe(const void* subscriber, Monitor::Report report);
  void unsubscribe(const void* subscriber);

  Registrations& registrations() { return *registrations_; }

 private:
  using List = std::shared_ptr<ibv_device*>;
  using Addresses = std::vector<InterfaceAddress>;
  struct Open {
    std::future<Result<std::shared_ptr<Device>>> opening;
    std::shared_ptr<Device> device;  // Once it is watched.
    std::future<Result<>> preparing;
    bool activated = false;
  };

  Survey take_survey();
  Result<> start_opening(ibv_device& listed, const List& list, const Addresses& addresses);
  Result<std::shared_ptr<Device>> finish_opening(const ibv_device& listed);
  void on_event(const DeviceEvent& event);

  const RdmaProtocol& protocol_;
  std::shared_ptr<Registrations> registrations_;
  std::atomic<TimePoint> patient_until_{};

  std::mutex mutex_;
  std::unique_ptr<Monitor> monitor_;
  std::map<std::string, std::shared_ptr<ControlPool>> pools_;  // By the device's name.
  std::map<const ibv_device*, Open> open_;
  std::map<std::string, CounterSampler> counter_samplers_;  // By the port's directory in sysfs.
  Survey recent_;
  TimePoint recent_until_{};
  std::map<const void*, Monitor::Report> subscribers_;
};

}  // namespace dts::transport::verbs
