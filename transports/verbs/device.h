// One RDMA device, from when it is opened until it goes away. One that returns is a new Device.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "base/interfaces.h"
#include "dts/address.h"
#include "transports/verbs/handles.h"
#include "transports/verbs/rdma_protocol.h"
#include "transports/verbs/registrations.h"

namespace dts::transport::verbs {

inline unsigned bytes_in(ibv_mtu mtu) { return 128U << mtu; }

// A RoCEv2 entry of the GID table. An iWARP port has one, numbered 0, for each of its addresses.
struct Gid {
  std::uint8_t port = 0;
  unsigned interface_index = 0;
  Address address;
  unsigned index = 0;
};

// An open device, with its protection domain. Devices opens it, and each user shares ownership. Any
// thread may call it. dts opens a verbs context of its own, so it never competes with the
// application for asynchronous events.
class Device {
 public:
  static Result<std::shared_ptr<Device>> open(ibv_device& device, Registrations& registrations);
  ~Device();

  const std::string& name() const { return name_; }
  ibv_context* context() const { return context_.get(); }
  const RdmaProtocol& protocol() const { return protocol_of(*context_->device); }
  static const RdmaProtocol& protocol_of(const ibv_device& device) {
    return device.transport_type == IBV_TRANSPORT_IWARP ? kIwarp : kRoce;
  }
  bool is_siw() const { return limits_.vendor_id == kSiwVendor; }
  const ibv_device_attr& limits() const { return limits_; }
  int numa_node() const { return numa_node_; }  // -1 if it is not known.
  std::uint32_t transfer_bytes_max() const { return transfer_bytes_max_; }

  Result<std::vector<Gid>> gids() const;
  bool port_is_active(std::uint8_t port) const;
  Result<ibv_mtu> port_mtu(std::uint8_t port) const;
  unsigned port_gbps(std::uint8_t port) const;     // Zero if it is not known.
  std::string port_name(std::uint8_t port) const;  // Such as "rxe0:1".
  // False from the moment that the kernel starts to remove it.
  bool is_present() const;
  // rdma_cm tells of a removal before the device's node goes.
  void note_removal() { removed_ = true; }
  // It has reported a fatal error.
  bool has_failed() const { return failed_; }
  void note_failure() { failed_ = true; }
  // A device that has failed or been removed touches no more memory, though its verbs may fail.
  bool is_gone() const { return has_failed() || !is_present(); }

  // The monitor thread learns a new queue's address from a kernel event, which is no
  // synchronisation in the C++ memory model. So the thread that makes a queue calls
  // publish_queue(), and the monitor calls acquire_queues() before it reads one.
  void publish_queue() { queues_made_.fetch_add(1, std::memory_order_release); }
  void acquire_queues() const { (void)queues_made_.load(std::memory_order_acquire); }

  // Readies the device for links; later calls do nothing. `local` is any of its addresses. The
  // calls below need this first.
  Result<> activate(const Address& local);
  ibv_pd* domain() const { return active_->domain.get(); }
  Keys keys() const { return Keys(active_->slot); }
  // The key of a page of zeros that peers read as a probe. The page is at address 0, except on siw.
  std::uint32_t probe_key() const { return active_->probe_region->rkey; }
  std::uint64_t probe_address() const { return active_->probe_address; }
  // Reports DEVICE_REMOVAL, even while there is no link.
  rdma_event_channel& removal_channel() const { return *active_->anchor->channel; }
  // Whether rdma_cm has bound `id` to this device, and not another one on the same interface.
  Result<> check_carries(const rdma_cm_id& id) const;

 private:
  static constexpr std::uint32_t kSiwVendor = 0x626d74;

  struct Active {
    CmId anchor;  // Keeps librdmacm's context for this device from being freed under us.
    Owned<ibv_pd> domain;
    Pages probe_page;
    Owned<ibv_mr> probe_region;
    std::uint64_t probe_address = 0;
    std::size_t slot = 0;
  };

  Device(Owned<ibv_context> context, Registrations& registrations);
  Result<> query_limits();
  Result<std::vector<Gid>> iwarp_gids() const;
  Result<Active> make_active(const Address& local);

  std::shared_ptr<Registrations> registrations_;  // A dial's thread may outlast the transport.
  Owned<ibv_context> context_;
  std::string name_;
  // The inode of its directory in sysfs. A later device may take the same name, but not the inode.
  ino_t node_;
  int numa_node_;
  std::atomic<bool> removed_ = false;
  std::atomic<bool> failed_ = false;
  ibv_device_attr limits_{};
  std::uint32_t transfer_bytes_max_ = std::uint32_t{1} << 30;
  std::size_t gids_max_ = 0;

  std::atomic<unsigned> queues_made_ = 0;
  std::mutex mutex_;
  std::optional<Active> active_;
};

// One address of one port.
struct Port {
  std::shared_ptr<Device> device;
  std::uint8_t number = 0;
  unsigned interface_index = 0;
  InterfaceAddress local;
  bool active = false;  // When it was looked up.
  unsigned gid_index = 0;
  std::uint16_t mtu_max = 0;  // The user's bound in bytes, if any.
  std::uint16_t inline_limit = 0;

  // The largest MTU that both the port, as it is now, and the bound allow.
  Result<ibv_mtu> mtu() const;
};

}  // namespace dts::transport::verbs
