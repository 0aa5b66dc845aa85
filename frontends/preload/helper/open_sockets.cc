#include "frontends/preload/helper/open_sockets.h"

#include <sys/epoll.h>
#include <sys/stat.h>

#include <cerrno>
#include <string>

namespace dts::preload {

ino_t inode_of(const Fd& socket) {
  struct stat status {};
  fstat(socket.get(), &status);
  return status.st_ino;
}

OpenSockets::OpenSockets()
    : epoll_(epoll_create1(EPOLL_CLOEXEC)),
      entries_("/proc/self/fdinfo/" + std::to_string(epoll_.get())) {}

bool OpenSockets::add(const Fd& socket) {
  epoll_event none{};
  return epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, socket.get(), &none) == 0 || errno == EEXIST;
}

std::optional<std::unordered_set<ino_t>> OpenSockets::list() {
  constexpr std::string_view kField = " ino:";
  entries_.clear();
  entries_.seekg(0);
  std::unordered_set<ino_t> open;
  for (std::string line; std::getline(entries_, line);) {
    const std::size_t at = line.find(kField);
    if (line.starts_with("tfd:") && at != std::string::npos) {
      open.insert(std::strtoull(&line[at + kField.size()], nullptr, 16));
    }
  }
  if (!entries_.eof()) return std::nullopt;
  return open;
}

}  // namespace dts::preload
