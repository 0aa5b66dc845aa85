// The parts of the helper that its connecting and accepting sides share.
#pragma once

#include <sys/resource.h>

#include "frontends/preload/helper/caller.h"
#include "frontends/preload/helper/peers.h"
#include "frontends/preload/helper/private_networks.h"
#include "frontends/preload/helper/setup.h"
#include "frontends/preload/helper/socket_table.h"
#include "frontends/preload/helper/sockets.h"

namespace dts::preload {

struct Services {
  // Why the helper must leave this socket, which it has just received, to the program. Else empty.
  std::string_view find_obstacle(const Fd& socket) const {
    // Left free so that the streams that are protected already can redial their paths.
    constexpr rlim_t kSpareDescriptors = 128;
    if (!setup.problem().empty()) return setup.problem();
    if (socket.get() + kSpareDescriptors > descriptor_limit) {
      return "the helper has too few descriptors left; raise ulimit -Hn";
    }
    if (get_option<std::uint64_t>(socket, SOL_SOCKET, SO_NETNS_COOKIE) != network_cookie) {
      return "the socket is in another network namespace than the helper";
    }
    return {};
  }

  // Tells the caller to keep its socket, and lists that as plain if there is a reason to show.
  void leave_plain(Caller& caller, Fd socket, int descriptor, const Address& peer,
                   std::string_view reason) const {
    if (!reason.empty()) {
      table.add_plain(socket, {descriptor, peer, 0, std::string(reason), caller.pid()});
    }
    socket.reset();  // Before the program goes on, so that its close is the last one.
    caller.reply(false);
  }

  Loop& loop;
  Setup& setup;
  PrivateNetworks& networks;
  Peers& peers;
  SocketTable& table;
  const HelperId id;
  const rlim_t descriptor_limit;
  const std::uint64_t network_cookie;
};

}  // namespace dts::preload
