#include "transports/verbs/devices.h"

#include <dirent.h>
#include <fcntl.h>
#include <net/if.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <span>
#include <tuple>

#include "base/log.h"

namespace dts::transport::verbs {
namespace {

// Lets a burst of connections share one survey. Any device event ends it sooner.
constexpr Duration kSurveyLifetime = std::chrono::seconds(1);
// From the first survey on. It leaves a connect time to go on without a device that hangs.
constexpr Duration kFirstOpeningLimit = std::chrono::seconds(3);

// Not std::filesystem, which ends the process if memory runs out while it lists a directory.
bool kernel_has_devices() {
  DIR* const directory = opendir("/sys/class/infiniband");
  if (directory == nullptr) return false;
  const dirent* entry = readdir(directory);
  while (entry != nullptr && entry->d_name[0] == '.') entry = readdir(directory);
  const bool found = entry != nullptr;
  closedir(directory);
  return found;
}

// The libraries would wait seconds for a node that they cannot open, and then hide the reason.
Result<> check_node(std::string_view name) {
  const std::string path = fmt::format("/dev/infiniband/{}", name);
  if (faccessat(AT_FDCWD, path.c_str(), R_OK | W_OK, AT_EACCESS) == 0) return {};
  const int error_number = errno;
  return Error{Errc::kNoPermission,
               fmt::format("cannot open {}; {}", error_from_errno(path, error_number).message,
                           error_number == ENOENT
                               ? "load ib_uverbs and rdma_ucm, and give a container /dev/infiniband"
                               : "give this user read and write access to it")};
}

Result<std::vector<Port>> ports_of(const std::shared_ptr<Device>& device,
                                   const std::vector<InterfaceAddress>& addresses) {
  const auto gids = device->gids();
  if (!gids) return gids.error();
  std::vector<Port> ports;
  for (const Gid& gid : *gids) {
    for (const InterfaceAddress& local : addresses) {
      // The table also lists the addresses of other network namespaces.
      if (!local.address.same_host(gid.address) ||
          if_nametoindex(local.interface.c_str()) != gid.interface_index) {
        continue;
      }
      Port port{device, gid.port, gid.interface_index, local, false, gid.index};
      port.active = static_cast<bool>(port.check_up());
      ports.push_back(std::move(port));
    }
  }
  return ports;
}

}  // namespace

// The threads call this object, so they end first.
Devices::~Devices() {
  monitor_.reset();
  for (const auto& [name, pool] : pools_) {
    if (pool) pool->stop();
  }
}

Devices::Survey Devices::survey(Age age) {
  const std::lock_guard lock(mutex_);
  if (patient_until() == TimePoint()) patient_until_ = Clock::now() + kFirstOpeningLimit;
  if (age == Age::kFresh || Clock::now() >= recent_until_) {
    recent_ = take_survey();
    recent_until_ = Clock::now() + kSurveyLifetime;
  }
  return recent_;
}

Devices::Survey Devices::take_survey() {
  const Error no_device{Errc::kNoDevice, std::string(protocol_.no_device)};
  // sysfs is checked first, because libibverbs may print warnings as it starts.
  if (!kernel_has_devices()) return {.obstacle = no_device};
  if (const auto node = check_node("rdma_cm"); !node) return {.obstacle = node.error()};
  const auto addresses = interface_addresses();
  if (!addresses) return {.obstacle = addresses.error()};
  int count = 0;
  ibv_device** const devices = ibv_get_device_list(&count);
  if (devices == nullptr) return {.obstacle = error_from_errno("ibv_get_device_list", errno)};
  const List list(devices, ibv_free_device_list);
  if (count == 0) {
    return {.obstacle = {Errc::kNoDevice,
                         "libibverbs can use none of this host's RDMA devices; install "
                         "ibverbs-providers, and check that /dev/infiniband has their nodes"}};
  }

  Survey survey;
  std::vector<ibv_device*> wanted;
  for (ibv_device* listed : std::span(list.get(), count)) {
    if (listed->transport_type != (protocol_.over_tcp ? IBV_TRANSPORT_IWARP : IBV_TRANSPORT_IB))
      continue;
    if (const auto started = start_opening(*listed, list, *addresses); !started) {
      survey.obstacle = started.error();
    } else {
      wanted.push_back(listed);
    }
  }
  // A device whose opening never ended, or ended too late, may have been removed since.
  std::erase_if(open_, [&](const auto& entry) {
    return !entry.second.device && std::ranges::count(wanted, entry.first) == 0;
  });
  for (const ibv_device* listed : wanted) {
    const auto device = finish_opening(*listed);
    const auto ports = device ? ports_of(*device, *addresses) : device.error();
    if (!ports) {
      survey.obstacle = ports.error();
      continue;
    }
    survey.names.push_back((*device)->name());
    survey.ports.insert(survey.ports.end(), ports->begin(), ports->end());
  }
  if (survey.names.empty() && survey.obstacle.code == Errc::kOk) survey.obstacle = no_device;
  return survey;
}

Result<> Devices::start_opening(ibv_device& listed, const List& list, const Addresses& addresses) {
  Open& entry = open_[&listed];
  if (entry.device || entry.opening.valid()) return {};
  if (auto node = check_node(listed.dev_name); !node) return node;
  if (!monitor_) {
    auto monitor = Monitor::start([this](const DeviceEvent& event) { on_event(event); });
    if (!monitor) return monitor.error();
    monitor_ = std::move(*monitor);
  }
  std::shared_ptr<ControlPool>& pool = pools_[listed.name];
  if (!pool) {
    auto started = ControlPool::start();
    if (!started) return started.error();
    pool = std::move(*started);
  }
  entry.opening = pool->submit([this, &listed, list, addresses, &control = *pool] {
    auto device = Device::open(listed, control, *registrations_);
    // A failure shows in activate(), which tries again.
    if (const auto ports = device ? ports_of(*device, addresses) : device.error();
        ports && !ports->empty()) {
      std::ignore = (*device)->prepare(ports->front().local.address);
    }
    return device;
  });
  return {};
}

Result<std::shared_ptr<Device>> Devices::finish_opening(const ibv_device& listed) {
  Open& entry = open_.at(&listed);
  if (entry.device) return entry.device;
  if (!pools_.at(listed.name)->await(entry.opening, patient_until_)) {
    return no_answer_from(listed.name);
  }
  auto device = entry.opening.get();
  if (!device) return device;
  monitor_->watch(*device);
  return entry.device = *device;
}

Result<> Devices::activate(const Port& port) {
  Device& device = *port.device;
  if (device.control().is_stuck()) return device.no_answer();
  const std::lock_guard lock(mutex_);
  const auto found = open_.find(device.context()->device);
  if (found == open_.end() || found->second.device != port.device) {
    return Error{Errc::kNoDevice, fmt::format("device {} was removed", device.name())};
  }
  Open& entry = found->second;
  if (entry.activated) return {};
  if (!device.is_prepared()) {
    if (!entry.preparing.valid()) {
      entry.preparing =
          device.control().submit([port] { return port.device->prepare(port.local.address); });
    }
    if (!device.control().await(entry.preparing, patient_until_)) return device.no_answer();
    if (auto prepared = entry.preparing.get(); !prepared) return prepared;
  }
  if (auto activated = device.activate(); !activated) return activated;
  entry.activated = true;
  monitor_->watch_removal(port.device);
  return {};
}

void Devices::discard(CmId id) {
  if_memory_allows([&] {
    const std::lock_guard lock(mutex_);
    const auto pool = pools_.find(id->verbs->device->name);
    if (pool != pools_.end() && pool->second) pool->second->own_id(std::move(id));
  });
}

CounterSampler& Devices::counter_sampler(const Port& port) {
  const std::string directory =
      fmt::format("{}/ports/{}", port.device->context()->device->ibdev_path, port.number);
  const std::lock_guard lock(mutex_);
  return counter_samplers_.try_emplace(directory, port.device->control(), directory).first->second;
}

void Devices::subscribe(const void* subscriber, Monitor::Report report) {
  const std::lock_guard lock(mutex_);
  subscribers_[subscriber] = std::move(report);
}

void Devices::unsubscribe(const void* subscriber) {
  const std::lock_guard lock(mutex_);
  subscribers_.erase(subscriber);
}

void Devices::on_event(const DeviceEvent& event) {
  const std::lock_guard lock(mutex_);
  recent_ = {};
  recent_until_ = {};
  if (event.kind == DeviceEvent::Kind::kGone) {
    std::erase_if(open_, [&](const auto& entry) {
      return entry.second.device && event.is_of(entry.second.device);
    });
  }
  for (const auto& [subscriber, report] : subscribers_) report(event);
}

}  // namespace dts::transport::verbs
