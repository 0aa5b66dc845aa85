// Finds out which of a program's sockets are still open, without keeping any open.
#pragma once

#include <sys/types.h>

#include <fstream>
#include <optional>
#include <unordered_set>

#include "base/fd.h"

namespace dts::preload {

// A socket's inode number, which is the same in every process.
ino_t inode_of(const Fd& socket);

// An epoll entry does not hold its socket, and goes when the socket's last descriptor in any
// process is closed. /proc lists the entries that are left.
class OpenSockets {
 public:
  OpenSockets();

  bool add(const Fd& socket);
  // Nothing if the list cannot be read.
  std::optional<std::unordered_set<ino_t>> list();

 private:
  Fd epoll_;
  std::ifstream entries_;
};

}  // namespace dts::preload
