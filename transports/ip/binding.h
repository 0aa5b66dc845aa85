// Ties a kernel socket to a path's interface and address.
#pragma once

#include <sys/socket.h>

#include <string_view>

#include "base/socket.h"
#include "transports/transport.h"

namespace dts::transport::ip {

inline iovec to_iovec(ByteView bytes) {
  return {const_cast<std::byte*>(bytes.data()), bytes.size()};
}

// Builds an error from errno. So call it straight after the system call, with arguments that make
// no system call themselves.
Error failed(std::string_view action, const Address& address);

// Returns false if this process may not, as before Linux 5.7 without CAP_NET_RAW.
Result<bool> bind_to_interface(const Fd& socket, const std::string& interface);
// The interface that the socket is bound to, by name or by a link-local address. Empty if none.
std::string bound_interface(const Fd& socket);
// False once that interface has been deleted, or `name` has passed to another one.
bool interface_is_current(const Fd& socket, const std::string& name);

// A scope means something only on this host, so the local choice overrules the address's own.
Result<Address> with_local_scope(const Address& address, const PathSpec& spec, std::uint32_t scope);

}  // namespace dts::transport::ip
