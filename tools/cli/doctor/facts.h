// What the doctor found out about a host, its config and a peer. gather() fills it in, and check()
// turns it into findings.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/time.h"
#include "base/topology.h"
#include "dts/config.h"
#include "transports/verbs/inventory.h"

namespace dts::doctor {

using transport::verbs::Inventory;
using transport::verbs::Placement;
using transport::verbs::PortListing;

// Of one network interface.
struct Ipv4Settings {
  bool answers_any_arp = false;   // Also for the addresses of other interfaces.
  bool strict_rp_filter = false;  // It drops a packet whose sender is routed over another one.
};

// How a path did against the peer.
struct Attempt {
  enum class Outcome {
    kWorks,
    kDown,        // It never connected.
    kLosesLarge,  // It connected, and then full-size traffic did not cross.
    kCutShort,    // The connection ended, or would not stay on it.
  };
  Outcome outcome = Outcome::kDown;
  Error problem;
  Duration round_trip{};
  std::string details;
};

struct PathFacts {
  PathConfig config;
  Error problem;  // Why this host cannot use the path.
  // Also absent if the path follows the dialled address and no peer was given.
  std::optional<Placement> placement;
  // The interface that the routing table picks, if the path follows routes.
  std::string routed_over;
  std::optional<Attempt> attempt;

  const std::string& egress() const {
    return routed_over.empty() ? placement->local.interface : routed_over;
  }
};

struct Limit {
  static constexpr std::uint64_t kNone = UINT64_MAX;
  std::uint64_t soft = kNone;
  std::uint64_t hard = kNone;
};

struct MpiFacts {
  std::string name;
  bool has_libfabric = false;
};

struct Facts {
  std::string config_file;  // Empty when there is none.
  Error config_problem;
  Config config;  // The defaults, if the file is wrong.

  Inventory rdma;
  std::vector<NetworkInterface> interfaces;
  std::map<std::string, Ipv4Settings> ipv4;  // By interface.
  Error interfaces_problem;
  std::vector<PathFacts> paths;  // The config's, or the default ones.

  Limit memlock;
  bool may_lock_any = false;  // CAP_IPC_LOCK, where the kernel honours it.
  Limit descriptors;
  Error key_problem;
  unsigned key_mode = 0;
  std::string run_directory;
  Error run_directory_problem;

  std::vector<MpiFacts> mpi;
  bool has_provider = false;

  std::string peer;  // Empty when none was given.
  Error peer_problem;

  const NetworkInterface* find_interface(const std::string& name) const {
    const auto found = std::ranges::find(interfaces, name, &NetworkInterface::name);
    return found == interfaces.end() ? nullptr : &*found;
  }
  const PortListing* port_of(const PathFacts& path) const {
    if (!path.placement) return nullptr;
    const auto found = std::ranges::find(rdma.ports, path.placement->port, &PortListing::name);
    return found == rdma.ports.end() ? nullptr : &*found;
  }
};

}  // namespace dts::doctor
