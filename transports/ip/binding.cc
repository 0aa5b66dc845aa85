#include "transports/ip/binding.h"

#include <net/if.h>

#include <array>
#include <cerrno>

#include "base/log.h"
#include "transports/ip/locate.h"

namespace dts::transport::ip {

Error failed(std::string_view action, const Address& address) {
  const int error_number = errno;
  return error_from_errno(fmt::format("{} {}", action, address.to_string()), error_number);
}

Result<bool> bind_to_interface(const Fd& socket, const std::string& interface) {
  if (const auto index = interface_index(interface); !index) return index.error();
  if (setsockopt(socket.get(), SOL_SOCKET, SO_BINDTODEVICE, interface.data(), interface.size()) ==
      0) {
    return true;
  }
  if (errno != EPERM) return error_from_errno("binding to interface " + interface, errno);
  log::info("no permission to bind to interface {}; the routing table picks the way out",
            interface);
  return false;
}

std::string bound_interface(const Fd& socket) {
  std::array<char, IFNAMSIZ> name{};
  socklen_t size = name.size();
  getsockopt(socket.get(), SOL_SOCKET, SO_BINDTODEVICE, name.data(), &size);
  return name.data();
}

bool interface_is_current(const Fd& socket, const std::string& name) {
  if (name.empty()) return true;
  const std::string bound = bound_interface(socket);
  if (bound == name || bound.empty()) return bound == name;
  return if_nametoindex(name.c_str()) == 0;  // It has been renamed.
}

Result<Address> with_local_scope(const Address& address, const PathSpec& spec,
                                 std::uint32_t scope) {
  if (address.family() != AF_INET6 || !address.is_link_local()) return address;
  if (!spec.interface.empty()) {
    const auto index = interface_index(spec.interface);
    if (!index) return index.error();
    scope = *index;
  }
  if (scope == 0) scope = address.scope();
  if (scope != 0) return address.with_scope(scope);
  return Error{
      Errc::kInvalidArgument,
      fmt::format("link-local address {0} needs an interface, as in {0}%eth0", address.host())};
}

}  // namespace dts::transport::ip
