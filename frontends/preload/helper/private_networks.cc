#include "frontends/preload/helper/private_networks.h"

#include <fcntl.h>
#include <net/if.h>
#include <netlink/route/route.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <fstream>
#include <memory>

#include "base/descriptor_passing.h"
#include "frontends/preload/helper/confinement.h"
#include "frontends/preload/helper/sockets.h"

namespace dts::preload {
namespace {

struct Order {
  std::uint8_t side;
  std::uint8_t family;
};

// As `ip route add local default dev lo`.
bool route_everything_locally(int family) {
  constexpr int kLoopbackIndex = 1;
  const std::unique_ptr<nl_sock, decltype(&nl_socket_free)> netlink(nl_socket_alloc(),
                                                                    nl_socket_free);
  const std::unique_ptr<rtnl_route, decltype(&rtnl_route_put)> route(rtnl_route_alloc(),
                                                                     rtnl_route_put);
  nl_addr* everything = nullptr;
  if (!netlink || !route || nl_connect(netlink.get(), NETLINK_ROUTE) != 0 ||
      nl_addr_parse("default", family, &everything) != 0) {
    return false;
  }
  rtnl_route_set_dst(route.get(), everything);
  nl_addr_put(everything);
  rtnl_route_set_type(route.get(), RTN_LOCAL);
  rtnl_route_set_table(route.get(), RT_TABLE_LOCAL);
  rtnl_route_set_scope(route.get(), RT_SCOPE_HOST);
  rtnl_nexthop* hop = rtnl_route_nh_alloc();
  rtnl_route_nh_set_ifindex(hop, kLoopbackIndex);
  rtnl_route_add_nexthop(route.get(), hop);
  return rtnl_route_add(netlink.get(), route.get(), 0) == 0;
}

// Leaves the process in the new namespace.
Fd make_namespace() {
  if (unshare(CLONE_NEWNET) != 0) return {};
  ifreq loopback{.ifr_ifrn = {"lo"}};
  loopback.ifr_flags = IFF_UP;
  if (ioctl(make_socket(AF_INET, SOCK_DGRAM).get(), SIOCSIFFLAGS, &loopback) != 0 ||
      !route_everything_locally(AF_INET)) {
    return {};
  }
  // A connection that needs one of these three and lacks it gets aliases instead.
  route_everything_locally(AF_INET6);
  std::ofstream("/proc/sys/net/ipv4/ip_unprivileged_port_start") << 0;
  std::ofstream("/proc/sys/net/ipv4/tcp_max_tw_buckets") << 0;  // TIME_WAIT would block a tuple.
  return Fd(open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC));
}

// It makes the namespaces at the first order, since most programs never need them.
void serve_orders(const Fd& helper) {
  Order order{};
  if (read(helper.get(), &order, sizeof order) != sizeof order) return;
  // This gives an ordinary user the right to make them. Root has it even if this fails.
  unshare(CLONE_NEWUSER);
  const std::array namespaces = {make_namespace(), make_namespace()};
  do {
    if (setns(namespaces.at(order.side).get(), CLONE_NEWNET) != 0) return;
    std::array<Fd, kPassedMax> sockets;
    std::vector<int> numbers;
    for (Fd& socket : sockets) {
      if ((socket = make_socket(order.family, SOCK_STREAM))) numbers.push_back(socket.get());
    }
    send_with_descriptors(helper, bytes_of("+"), numbers);
  } while (read(helper.get(), &order, sizeof order) == sizeof order);
}

}  // namespace

PrivateNetworks::PrivateNetworks() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) return;
  child_.reset(ends[0]);
  const Fd helper(ends[1]);
  pid_ = fork();
  if (pid_ != 0) return;
  prctl(PR_SET_NAME, "dts-namespaces");
  drop_privileges({CAP_SYS_ADMIN, CAP_NET_ADMIN});
  forbid_tracing();
  dup2(helper.get(), 0);
  closefrom(1);
  if (chdir("/") == 0) serve_orders(Fd(0));
  _exit(0);
}

PrivateNetworks::~PrivateNetworks() {
  child_.reset();
  if (pid_ > 0) waitpid(pid_, nullptr, 0);
}

Fd PrivateNetworks::make_socket(Side side, int family) {
  const Order order{static_cast<std::uint8_t>(side), static_cast<std::uint8_t>(family)};
  std::vector<Fd>& spare = spare_.at(2 * order.side + (family == AF_INET6 ? 1 : 0));
  if (spare.empty() && child_) {
    std::array<std::byte, 1> reply{};
    const bool served = send(child_.get(), &order, sizeof order, MSG_NOSIGNAL) > 0 &&
                        receive_with_descriptors(child_, reply, spare) > 0;
    if (!served) child_.reset();
  }
  if (spare.empty()) return {};
  Fd socket = std::move(spare.back());
  spare.pop_back();
  return socket;
}

}  // namespace dts::preload
