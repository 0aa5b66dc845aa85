#include "dts/cm/found_standby.h"

#include <algorithm>

namespace dts::runtime {

std::vector<InterfaceAddress> standby_candidates(NicLookup& nics, const std::string& beside,
                                                 TimePoint now) {
  if (beside == "lo") return {};  // A peer on this host depends on no NIC.
  std::vector<InterfaceAddress> all = nics.wired_addresses(now);
  std::erase_if(all, [&](const InterfaceAddress& own) {
    return own.address.is_loopback() || own.address.is_link_local() || own.interface == beside ||
           nics.shared_by(own.interface, beside, now);
  });
  // An offer has room for only so many, and a host may have dozens of virtual interfaces.
  std::ranges::stable_sort(all, {}, [&](const InterfaceAddress& own) {
    return std::pair(!nics.has_hardware(own.interface, now), own.address.family() != AF_INET);
  });
  return all;
}

std::vector<RankedPair> standby_pairs(NicLookup& nics, const std::string& beside,
                                      std::span<const Address> offered, const std::string& failed,
                                      TimePoint now) {
  const std::vector<InterfaceAddress> own = standby_candidates(nics, {}, now);
  std::vector<RankedPair> pairs = pair_up(own, offered);
  // An address that both hosts have, such as a load balancer's, leads nowhere.
  std::erase_if(pairs, [&](const RankedPair& pair) {
    return pair.rank != RankedPair::Rank::kSameSubnet ||
           std::ranges::any_of(own, [&](const InterfaceAddress& each) {
             return each.address.same_host(pair.theirs);
           });
  });
  // The handshake's NIC stays a choice: if the dialled network is down, it is the standby's.
  std::ranges::stable_partition(pairs, [&](const RankedPair& pair) {
    return !nics.shared_by(pair.own.interface, beside, now);
  });
  const auto is_on_failed = [&](const RankedPair& pair) { return pair.own.interface == failed; };
  const auto next =
      std::find_if_not(std::ranges::find_if(pairs, is_on_failed), pairs.end(), is_on_failed);
  std::ranges::rotate(pairs, next);
  return pairs;
}

}  // namespace dts::runtime
