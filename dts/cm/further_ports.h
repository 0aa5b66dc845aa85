// Gives each of a connection's unnamed RoCE paths a pair of ports of its own.
//
// The leader adds a path for each further port that it has, and offers all of its ports on each.
// The follower takes the best pair that the earlier paths have left.
#pragma once

#include <algorithm>
#include <set>
#include <span>
#include <vector>

#include "dts/cm/paths.h"

namespace dts::runtime {

// The best address of each port. Every port has a link-local one, which says nothing of its reach.
inline std::vector<InterfaceAddress> one_for_each_port(std::vector<InterfaceAddress> addresses) {
  std::set<std::string> seen;
  std::erase_if(addresses, [&](const InterfaceAddress& each) {
    return each.address.is_link_local() || !seen.insert(each.rdma_port).second;
  });
  return addresses;
}

inline void remove_taken_ports(std::vector<RankedPair>& pairs, std::span<const Path> all,
                               const Path& path) {
  std::erase_if(pairs, [&](const RankedPair& pair) {
    return std::ranges::any_of(all, [&](const Path& other) {
      const RankedPair& taken = other.best_pair;
      return &other != &path && other.transport == path.transport && !taken.theirs.empty() &&
             (taken.own.rdma_port == pair.own.rdma_port || taken.theirs.same_host(pair.theirs));
    });
  });
}

}  // namespace dts::runtime
