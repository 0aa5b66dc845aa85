#include "frontends/preload/shim/aliases.h"

#include <atomic>

#include "frontends/preload/shim/addresses.h"
#include "frontends/preload/shim/conversation.h"

namespace dts::preload {
namespace {

// The true addresses of one local socket. Both of its aliases are on one host, and the helper gives
// the hosts out in turn. `key` is zero while the addresses are being written.
struct Slot {
  std::atomic<std::uint64_t> key;
  sockaddr_in6 local;
  sockaddr_in6 peer;
};
constinit std::array<Slot, 4096> slots{};

template <typename Next>
int true_name(Next& next, sockaddr_in6 control::Reply::*name, int fd, sockaddr* into,
              socklen_t* size) {
  const socklen_t room = size != nullptr ? *size : 0;
  if (const int result = next(fd, into, size); result != 0) return result;
  // Asked again only if the program's buffer has cut the address short.
  sockaddr_in6 alias{};
  socklen_t whole = sizeof alias;
  if (*size > whole ||
      (*size > room && next(fd, reinterpret_cast<sockaddr*>(&alias), &whole) != 0)) {
    return 0;
  }
  const auto shown = *size > room ? read_address(reinterpret_cast<sockaddr*>(&alias), whole)
                                  : read_address(into, *size);
  const std::uint32_t host = shown ? ipv4_of(*shown) : 0;
  if ((host & control::kAliasMask) != control::kAliasNetwork) return 0;

  const Slot& slot = slots[host % slots.size()];
  const std::uint64_t key = slot.key;
  control::Reply known{.local = slot.local, .peer = slot.peer};
  const bool is_local = name == &control::Reply::local;
  const auto port = static_cast<std::uint16_t>(is_local ? key >> 16 : key);
  if (key >> 32 != host || port != ntohs(shown->sin6_port) || slot.key != key) {
    Conversation conversation;
    if (!conversation.ask({.ask = control::Ask::kDescribe}, {fd})) return 0;
    known = conversation.reply();
  }
  write_address(known.*name, into, room, size);
  return 0;
}

}  // namespace

void remember_addresses(const control::Reply& reply) {
  const control::Alias& alias = reply.alias;
  if (alias.host == 0) return;
  Slot& slot = slots[alias.host % slots.size()];
  slot.key = 0;
  slot.local = reply.local;
  slot.peer = reply.peer;
  slot.key =
      std::uint64_t{alias.host} << 32 | std::uint64_t{alias.local_port} << 16 | alias.peer_port;
}

DTS_WRAP(int, getsockname, int fd, sockaddr* address, socklen_t* size) {
  return true_name(libc::getsockname, &control::Reply::local, fd, address, size);
}

DTS_WRAP(int, getpeername, int fd, sockaddr* address, socklen_t* size) {
  return true_name(libc::getpeername, &control::Reply::peer, fd, address, size);
}

}  // namespace dts::preload
