#include "transports/verbs/devices.h"

#include <dirent.h>
#include <fcntl.h>
#include <net/if.h>
#include <unistd.h>

#include <cerrno>
#include <span>

#include "base/log.h"

namespace dts::transport::verbs {
namespace {

// Lets a burst of connections share one survey. Any device event ends it sooner.
constexpr Duration kSurveyLifetime = std::chrono::seconds(1);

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

}  // namespace

Devices::~Devices() { background_.stop(); }

Devices::Survey Devices::survey(Age age) {
  const std::lock_guard lock(mutex_);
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
  const std::unique_ptr<ibv_device*, decltype(&ibv_free_device_list)> list(
      ibv_get_device_list(&count), ibv_free_device_list);
  if (!list) return {.obstacle = error_from_errno("ibv_get_device_list", errno)};
  if (count == 0) {
    return {.obstacle = {Errc::kNoDevice,
                         "libibverbs can use none of this host's RDMA devices; install "
                         "ibverbs-providers, and check that /dev/infiniband has their nodes"}};
  }

  Survey survey;
  for (ibv_device* listed : std::span(list.get(), count)) {
    if (listed->transport_type != (protocol_.over_tcp ? IBV_TRANSPORT_IWARP : IBV_TRANSPORT_IB))
      continue;
    if (const auto added = add_ports(*listed, *addresses, survey); !added) {
      survey.obstacle = added.error();
    }
  }
  if (survey.names.empty() && survey.obstacle.code == Errc::kOk) survey.obstacle = no_device;
  return survey;
}

Result<> Devices::add_ports(ibv_device& listed, const std::vector<InterfaceAddress>& addresses,
                            Survey& survey) {
  const auto device = open(listed);
  if (!device) return device.error();
  const auto gids = (*device)->gids();
  if (!gids) return gids.error();
  survey.names.push_back((*device)->name());

  std::map<std::uint8_t, bool> active;
  for (const Gid& gid : *gids) {
    for (const InterfaceAddress& local : addresses) {
      // The table also lists the addresses of other network namespaces.
      if (!local.address.same_host(gid.address) ||
          if_nametoindex(local.interface.c_str()) != gid.interface_index) {
        continue;
      }
      if (!active.contains(gid.port)) active[gid.port] = (*device)->port_is_active(gid.port);
      survey.ports.push_back(
          {*device, gid.port, gid.interface_index, local, active[gid.port], gid.index});
    }
  }
  return {};
}

Result<std::shared_ptr<Device>> Devices::open(ibv_device& listed) {
  if (const auto found = open_.find(&listed); found != open_.end()) return found->second.device;
  if (const auto node = check_node(listed.dev_name); !node) return node.error();
  if (const auto started = background_.start(); !started) return started.error();
  auto device = Device::open(listed, *registrations_);
  if (!device) return device;
  if (!monitor_) {
    monitor_ = std::make_unique<Monitor>(background_.reactor(),
                                         [this](const DeviceEvent& event) { on_event(event); });
  }
  // A device may enter open_ only if it will be watched. So the entry is allocated before the post,
  // and merged after it, which cannot fail.
  decltype(open_) entry{{&listed, {*device}}};
  background_.post([this, opened = *device] { monitor_->watch(opened); });
  open_.merge(entry);
  return device;
}

Result<> Devices::activate(const Port& port) {
  if (auto activated = port.device->activate(port.local.address); !activated) return activated;
  const std::lock_guard lock(mutex_);
  const auto found = open_.find(port.device->context()->device);
  if (found == open_.end() || found->second.device != port.device) {
    return Error{Errc::kNoDevice, fmt::format("device {} was removed", port.device->name())};
  }
  if (!found->second.activated) {
    background_.post([this, device = port.device] { monitor_->watch_removal(device); });
    found->second.activated = true;
  }
  return {};
}

CounterSampler& Devices::counter_sampler(const Port& port) {
  const std::string directory =
      fmt::format("{}/ports/{}", port.device->context()->device->ibdev_path, port.number);
  const std::lock_guard lock(mutex_);
  return counter_samplers_.try_emplace(directory, background_, directory).first->second;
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
    std::erase_if(open_, [&](const auto& entry) { return event.is_of(entry.second.device); });
  }
  for (const auto& [subscriber, report] : subscribers_) report(event);
}

}  // namespace dts::transport::verbs
