#include "frontends/preload/shim/new_sockets.h"

#include <netinet/in.h>

#include <array>
#include <cstdarg>

#include "frontends/preload/shim/libc.h"

namespace dts::preload::new_sockets {
namespace {

// Descriptors that are this far apart share an entry, and the newer socket has it. The table is
// small because a program that calls mlockall() pays for all of it.
constexpr unsigned kEntries = 16384;
constinit std::array<Entry, kEntries> entries{};
constinit std::atomic<std::uint32_t> generation = 1;

Entry& entry_for(int fd) { return entries[static_cast<unsigned>(fd) % kEntries]; }
std::uint64_t key_for(int fd) {
  return std::uint64_t{generation} << 32 | static_cast<unsigned>(fd);
}

void forget(int fd) {
  if (Entry* entry = find(fd)) entry->key = 0;
}

int note_duplicate(int original, int duplicate) {
  if (duplicate >= 0 && duplicate != original) {
    forget(original);
    forget(duplicate);
  }
  return duplicate;
}

}  // namespace

Entry* find(int fd) { return entry_for(fd).key == key_for(fd) ? &entry_for(fd) : nullptr; }

void forget_all() { ++generation; }

DTS_WRAP(int, socket, int family, int type, int protocol) {
  const int fd = libc::socket(family, type, protocol);
  const bool is_tcp = (family == AF_INET || family == AF_INET6) &&
                      (type & ~(SOCK_CLOEXEC | SOCK_NONBLOCK)) == SOCK_STREAM &&
                      (protocol == 0 || protocol == IPPROTO_TCP);
  forget(fd);
  if (is_tcp && fd >= 0) {
    Entry& entry = entry_for(fd);
    entry.key = 0;
    entry.replaced = false;
    entry.family = static_cast<std::uint8_t>(family);
    entry.in_epoll = false;
    entry.key = key_for(fd);
  }
  return fd;
}

DTS_WRAP(int, epoll_ctl, int epoll, int operation, int fd, epoll_event* event) {
  const int result = libc::epoll_ctl(epoll, operation, fd, event);
  Entry* entry = result == 0 ? find(fd) : nullptr;
  if (entry == nullptr) return result;
  if (entry->in_epoll && entry->epoll != epoll) {
    forget(fd);  // There is room to remember one epoll set only.
    return result;
  }
  entry->in_epoll = operation != EPOLL_CTL_DEL;
  entry->epoll = epoll;
  if (entry->in_epoll) entry->event = *event;
  return result;
}

DTS_WRAP(int, dup, int fd) { return note_duplicate(fd, libc::dup(fd)); }
DTS_WRAP(int, dup2, int fd, int to) { return note_duplicate(fd, libc::dup2(fd, to)); }
DTS_WRAP(int, dup3, int fd, int to, int flags) {
  return note_duplicate(fd, libc::dup3(fd, to, flags));
}

DTS_WRAP(int, fcntl, int fd, int command, ...) {
  va_list arguments;
  va_start(arguments, command);
  const long argument = va_arg(arguments, long);
  va_end(arguments);
  const int result = libc::fcntl(fd, command, argument);
  return command == F_DUPFD || command == F_DUPFD_CLOEXEC ? note_duplicate(fd, result) : result;
}
DTS_ALIAS(fcntl64, fcntl);

}  // namespace dts::preload::new_sockets
