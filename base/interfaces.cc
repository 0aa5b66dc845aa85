#include "base/interfaces.h"

#include <ifaddrs.h>
#include <net/if.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <map>
#include <memory>
#include <string_view>

#include "base/bytes.h"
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
  if (getifaddrs(&first) != 0) return error_from_errno("listing the network interfaces", errno);
  const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> owner(first, freeifaddrs);

  std::vector<InterfaceAddress> found;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    const Address address = Address::from_sockaddr(entry->ifa_addr);
    if (address.empty() || entry->ifa_netmask == nullptr) continue;
    // An IPv4 alias is listed under its label, such as "eth0:1".
    const std::string_view label = entry->ifa_name;
    found.push_back({std::string(label.substr(0, label.find(':'))), address,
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
