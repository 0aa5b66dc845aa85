// Finds out which local NIC a link uses.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/interfaces.h"
#include "base/time.h"
#include "base/topology.h"

namespace dts::runtime {

struct Path;

// The interface that has this address, or else empty.
std::string interface_with(const Address& local);

// Asks the kernel about routes and interfaces, and caches the answers for a few seconds so that a
// worker's connections share them. Only the worker's thread calls it.
class NicLookup {
 public:
  // The interface of the path's latest link. Empty if that cannot be found out.
  std::string interface_of(const Path& path, TimePoint now);
  // The interface that the routing table gives, or else the one that has `local`.
  std::string interface_towards(const Address& remote, const Address& local, TimePoint now);
  // Whether the interface leads out of this host, as far as its kind shows.
  bool has_hardware(const std::string& interface, TimePoint now);
  // The addresses of every interface but tunnels and the bridges that stay within this host.
  const std::vector<InterfaceAddress>& wired_addresses(TimePoint now);
  bool runs_over(const std::string& interface, const std::string& lower, TimePoint now) {
    return dts::runs_over(interfaces(now), interface, lower);
  }
  // As common_support(). Traffic over loopback depends on no NIC.
  std::optional<std::string> shared_by(const std::string& one, const std::string& other,
                                       TimePoint now);

 private:
  void expire(TimePoint now);
  const std::vector<NetworkInterface>& interfaces(TimePoint now);

  std::optional<std::vector<NetworkInterface>> interfaces_;
  std::optional<std::vector<InterfaceAddress>> wired_addresses_;
  std::map<std::string, std::string> egress_;  // By transport and pair of hosts.
  TimePoint expires_at_{};
};

}  // namespace dts::runtime
