// The state behind a Context.
#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <vector>

#include "base/fork.h"
#include "base/time.h"
#include "dts/config.h"
#include "dts/context/host_set.h"
#include "dts/context/key_ring.h"
#include "dts/context/region_table.h"
#include "dts/context/revoker.h"
#include "dts/device/domains.h"
#include "transports/transport.h"

namespace dts::runtime {

transport::PathSpec spec_of(const PathConfig& path);

// The error of a call, in a forked child, on a handle that the parent made.
Error inherited_error();

// The deleter of a handle's shared state. A forked child must not destroy its parent's state: the
// child lacks the threads, and the sockets and devices are still the parent's.
template <typename T>
void delete_unless_inherited(T* object) {
  if (!object->process.is_inherited()) delete object;
}

// The config, key, regions and transports that the workers of one context share. Context handles,
// regions and workers share ownership. Any thread may use it: the keys, domains,
// regions and transports are thread-safe, and the rest does not change after construction.
class ContextImpl {
 public:
  // The config must be valid. It opens no device and starts no thread.
  ContextImpl(const Config& settings, std::unique_ptr<KeyRing> key_ring);

  // For a front end that polls or sleeps between a message and its reply, so that the reply can
  // carry the acknowledgement. Call it before making a worker. The delay is far less than the
  // silence after which a peer with the same config starts to probe.
  void delay_acks() {
    ack_delay = std::min<Duration>(config.detect_floor / 10, std::chrono::milliseconds(5));
  }

  bool uses_rdma() const {
    return transports.contains(TransportKind::kRoce) || transports.contains(TransportKind::kIwarp);
  }

  Config config;
  std::vector<PathConfig> paths;               // The config's, or the defaults.
  std::vector<PathConfig> further_roce_paths;  // Of the defaults, for a host that has the ports.
  std::optional<PathConfig> found_standby;
  std::unique_ptr<KeyRing> keys;  // Null without a key_file.
  mutable HostSet clear_peers;    // Those that have had their warning for not encrypting.
  mutable std::atomic_flag has_answered_an_offer;
  Duration ack_delay{};
  device::Domains domains;
  RegionTable regions;
  // Claimed by the first worker. Until then, a forked child may use the context too.
  ProcessTag process;
  // Always has TCP, for handshakes, and also each transport that a path uses.
  Transports transports;
  Revoker revoker{regions, transports};
};

}  // namespace dts::runtime
