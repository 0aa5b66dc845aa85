// Which of two hosts' addresses can talk to each other, and in what order to try them.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "base/interfaces.h"

namespace dts::runtime {

struct AddressPair {
  Address local;  // Empty when the routing table decides.
  Address remote;

  bool operator==(const AddressPair&) const = default;
};

struct RankedPair {
  enum class Rank : std::uint8_t { kSameSubnet, kRouted, kLinkLocal };

  Rank rank;
  InterfaceAddress own;
  Address theirs;
};

// Best first. Among equals, the order of `own` counts first, and then that of `theirs`.
inline std::vector<RankedPair> pair_up(std::span<const InterfaceAddress> own,
                                       std::span<const Address> theirs) {
  using Rank = RankedPair::Rank;
  std::vector<RankedPair> pairs;
  for (const InterfaceAddress& mine : own) {
    for (const Address& other : theirs) {
      const Address& address = mine.address;
      if (address.family() != other.family() || address.is_link_local() != other.is_link_local()) {
        continue;
      }
      const Rank rank = address.is_link_local()          ? Rank::kLinkLocal
                        : mine.shares_subnet_with(other) ? Rank::kSameSubnet
                                                         : Rank::kRouted;
      pairs.insert(std::ranges::upper_bound(pairs, rank, {}, &RankedPair::rank),
                   {rank, mine, other});
    }
  }
  return pairs;
}

}  // namespace dts::runtime
