#include "base/interfaces.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <fstream>
#include <map>
#include <memory>
#include <string_view>

#include "base/bytes.h"
#include "base/fd.h"
#include "base/fork.h"

namespace dts {
namespace {

// The address alone, most significant byte first.
ByteView host_bytes(const sockaddr* address, int family) {
  if (family == AF_INET) {
    return std::as_bytes(std::span(&reinterpret_cast<const sockaddr_in*>(address)->sin_addr, 1));
  }
  return std::as_bytes(std::span(&reinterpret_cast<const sockaddr_in6*>(address)->sin6_addr, 1));
}

unsigned count_ones(ByteView mask) {
  unsigned ones = 0;
  for (const std::byte byte : mask) ones += std::popcount(std::to_integer<unsigned>(byte));
  return ones;
}

// An IPv4 alias is listed under its label, such as "eth0:1".
std::string interface_of(std::string_view label) {
  return std::string(label.substr(0, label.find(':')));
}

// getifaddrs() needs netlink, which systemd's RestrictAddressFamilies= takes from many services.
Result<std::vector<InterfaceAddress>> list_without_netlink() {
  const Fd any(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  ifconf list{};
  ioctl(any.get(), SIOCGIFCONF, &list);  // With no buffer, it gives the size that is needed.
  std::vector<ifreq> entries(list.ifc_len / sizeof(ifreq));
  list.ifc_req = entries.data();
  if (ioctl(any.get(), SIOCGIFCONF, &list) != 0) {
    return error_from_errno("listing the network interfaces", errno);
  }
  entries.resize(std::min(entries.size(), list.ifc_len / sizeof(ifreq)));
  std::vector<InterfaceAddress> found;
  for (ifreq& entry : entries) {
    const Address address = Address::from_sockaddr(&entry.ifr_addr);
    if (ioctl(any.get(), SIOCGIFNETMASK, &entry) != 0) continue;
    found.push_back({interface_of(entry.ifr_name), address,
                     count_ones(host_bytes(&entry.ifr_netmask, AF_INET))});
  }

  std::ifstream ipv6("/proc/net/if_inet6");
  std::string digits;
  std::string name;
  unsigned index = 0;
  unsigned prefix_bits = 0;
  unsigned unused = 0;
  while (ipv6 >> digits >> std::hex >> index >> prefix_bits >> unused >> unused >> name) {
    for (std::size_t at = 4; at < digits.size(); at += 5) digits.insert(at, 1, ':');
    if (const Result<Address> address = Address::parse_host(digits)) {
      found.push_back({name, address->with_scope(index), prefix_bits});
    }
  }
  return found;
}

// By name. Never destroyed, because workers may outlive main(). The caller holds lock_process().
std::map<std::string, unsigned>& last_indexes() {
  static auto* const kLastIndexes = new std::map<std::string, unsigned>;
  return *kLastIndexes;
}

}  // namespace

bool InterfaceAddress::shares_subnet_with(const Address& other) const {
  if (address.empty() || address.family() != other.family()) return false;
  if (address.scope() != 0 && other.scope() != 0 && address.scope() != other.scope()) return false;
  const ByteView ours = host_bytes(address.data(), address.family());
  const ByteView theirs = host_bytes(other.data(), other.family());
  for (unsigned i = 0; i < ours.size() && i * 8 < prefix_bits; ++i) {
    const unsigned bits = std::min(prefix_bits - i * 8, 8U);
    if (((ours[i] ^ theirs[i]) >> (8 - bits)) != std::byte{0}) return false;
  }
  return true;
}

Result<std::vector<InterfaceAddress>> interface_addresses() {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) {
    if (errno == EAFNOSUPPORT) return list_without_netlink();
    return error_from_errno("listing the network interfaces", errno);
  }
  const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> owner(first, freeifaddrs);

  std::vector<InterfaceAddress> found;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    const Address address = Address::from_sockaddr(entry->ifa_addr);
    if (address.empty() || entry->ifa_netmask == nullptr) continue;
    found.push_back({interface_of(entry->ifa_name), address,
                     count_ones(host_bytes(entry->ifa_netmask, entry->ifa_addr->sa_family))});
  }
  return found;
}

unsigned look_up_interface(const std::string& name) {
  const unsigned index = if_nametoindex(name.c_str());
  if (index == 0) return 0;
  const auto lock = lock_process();
  return last_indexes()[name] = index;
}

std::string current_interface_name(const std::string& configured) {
  if (configured.empty() || look_up_interface(configured) != 0) return configured;
  const auto lock = lock_process();
  const auto last = last_indexes().find(configured);
  std::array<char, IF_NAMESIZE> name{};
  const bool renamed =
      last != last_indexes().end() && if_indextoname(last->second, name.data()) != nullptr;
  return renamed ? name.data() : configured;
}

}  // namespace dts
