// An IP address and port, and the one parser for them.
#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "dts/error.h"

namespace dts {

// IPv4-mapped IPv6 addresses become IPv4 ones, so that one host has one spelling.
class Address {
 public:
  Address() = default;  // Empty: family() is AF_UNSPEC.

  // "192.0.2.1:7471", "[2001:db8::1]:7471", "[fe80::1%eth0]:7471", or ":7471" for every address
  // of both families. Never blocks.
  static Result<Address> parse(std::string_view text);
  // As parse(), but also takes "name:7471", and blocks while it looks the name up.
  static Result<Address> resolve(std::string_view text);
  // For a connect: one or more of those with commas between, and every address that each name has.
  // A name that cannot be resolved is left out, unless nothing remains.
  static Result<std::vector<Address>> resolve_all(std::string_view text);
  // Whether that could block.
  static bool needs_lookup(std::string_view text);
  // An address with no port: "192.0.2.1", "2001:db8::1", "[2001:db8::1]" or "fe80::1%eth0".
  static Result<Address> parse_host(std::string_view text);
  // Empty unless `address` is AF_INET or AF_INET6.
  static Address from_sockaddr(const sockaddr* address);

  bool empty() const { return family() == AF_UNSPEC; }
  int family() const { return storage_.v6.sin6_family; }
  std::uint16_t port() const;
  std::uint32_t scope() const;  // The interface index of an IPv6 link-local address, else 0.
  bool is_wildcard() const;
  bool is_loopback() const;
  bool is_link_local() const;

  Address with_port(std::uint16_t port) const;
  Address with_scope(std::uint32_t scope) const;  // Changes only an IPv6 link-local address.
  bool same_host(const Address& other) const;     // Ignores port and scope.
  bool operator==(const Address& other) const;

  const sockaddr* data() const { return reinterpret_cast<const sockaddr*>(&storage_); }
  socklen_t size() const;
  std::string host() const;       // As parse_host() reads it.
  std::string to_string() const;  // As parse() reads it.

 private:
  union {
    sockaddr_in6 v6;
    sockaddr_in v4;
  } storage_{};
};

}  // namespace dts
