#include "tests/conformance/suite.h"
#include "transports/datagram/datagram.h"

namespace dts::conformance {
namespace {

class UdpHarness final : public TransportHarness {
 public:
  explicit UdpHarness(std::string_view host)
      : TransportHarness(transport::make_datagram_transport(nullptr), {},
                         Address::parse_host(host).value()) {}

  bool target_must_poll() const override { return true; }
};

const TransportCase kIpv4{"ipv4", [] { return std::make_unique<UdpHarness>("127.0.0.1"); }};
const TransportCase kIpv6{"ipv6", [] { return std::make_unique<UdpHarness>("::1"); }};
const TransportCase kEncrypted{"encrypted", [] {
                                 auto harness = std::make_unique<UdpHarness>("127.0.0.1");
                                 harness->encrypts = true;
                                 return harness;
                               }};
const auto kLinks = testing::Values(link_case(kIpv4), link_case(kIpv6), link_case(kEncrypted));

INSTANTIATE_TEST_SUITE_P(Udp, LinkSuite, kLinks, CaseName());
INSTANTIATE_TEST_SUITE_P(Udp, DirectSuite, kLinks, CaseName());
INSTANTIATE_TEST_SUITE_P(Udp, TransportSuite, testing::Values(kIpv4, kIpv6), CaseName());

}  // namespace
}  // namespace dts::conformance
