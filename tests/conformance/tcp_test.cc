#include "transports/tcp/tcp.h"

#include <netinet/in.h>

#include <filesystem>

#include "tests/conformance/suite.h"

namespace dts::conformance {
namespace {

Address name_of(int fd, int (*query)(int, sockaddr*, socklen_t*)) {
  sockaddr_storage storage{};
  socklen_t size = sizeof storage;
  query(fd, reinterpret_cast<sockaddr*>(&storage), &size);
  return Address::from_sockaddr(reinterpret_cast<sockaddr*>(&storage));
}

class TcpHarness final : public TransportHarness {
 public:
  explicit TcpHarness(std::string_view host)
      : TransportHarness(transport::make_tcp_transport(), {}, Address::parse_host(host).value()) {}

  // A real blackhole: the pair's two sockets drop every packet.
  void break_link() override {
    const int hops_min = 255;  // More than any packet has. Unlike a filter, it needs no privilege.
    const bool v4 = dialled().family() == AF_INET;
    int silenced = 0;
    for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
      const int fd = std::stoi(entry.path().filename());
      if (name_of(fd, getsockname) != dialled() && name_of(fd, getpeername) != dialled()) continue;
      silenced += setsockopt(fd, v4 ? IPPROTO_IP : IPPROTO_IPV6, v4 ? IP_MINTTL : IPV6_MINHOPCOUNT,
                             &hops_min, sizeof hops_min) == 0;
    }
    ASSERT_EQ(silenced, 2);
  }
};

const TransportCase kIpv4{"ipv4", [] { return std::make_unique<TcpHarness>("127.0.0.1"); }};
const TransportCase kIpv6{"ipv6", [] { return std::make_unique<TcpHarness>("::1"); }};
const TransportCase kEncrypted{"encrypted", [] {
                                 auto harness = std::make_unique<TcpHarness>("127.0.0.1");
                                 harness->encrypts = true;
                                 return harness;
                               }};

INSTANTIATE_TEST_SUITE_P(Tcp, LinkSuite,
                         testing::Values(link_case(kIpv4), link_case(kIpv6), link_case(kEncrypted)),
                         CaseName());
INSTANTIATE_TEST_SUITE_P(Tcp, TransportSuite, testing::Values(kIpv4, kIpv6), CaseName());

}  // namespace
}  // namespace dts::conformance
