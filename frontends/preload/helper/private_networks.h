// Sockets in network namespaces of the helper's own, in which every address is local.
//
// There a pair of local sockets can have the true addresses of a connection, so the kernel itself
// gives the program the right ones. The namespaces have only a loopback interface.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "base/fd.h"

namespace dts::preload {

// Each has a namespace, since both ends of one connection may belong to one helper.
enum class Side : std::uint8_t { kConnecting, kAccepting };

// A child process makes the namespaces and their sockets, because the helper could not return to
// the host's network after entering them. It ends when this object does.
class PrivateNetworks {
 public:
  // Create it while the process has one thread, and before it drops its privileges.
  PrivateNetworks();
  ~PrivateNetworks();

  // A non-blocking TCP socket. Empty if this host or sandbox allows no namespace.
  Fd make_socket(Side side, int family);

 private:
  Fd child_;
  pid_t pid_ = -1;
  std::array<std::vector<Fd>, 4> spare_;  // By side and family.
};

}  // namespace dts::preload
