#include "tests/conformance/suite.h"
#include "transports/datagram/datagram.h"

namespace dts::conformance {
namespace {

class UdpHarness final : public DriverHarness {
 public:
  explicit UdpHarness(std::string_view host)
      : DriverHarness(transport::make_datagram_transport(nullptr), {},
                      Address::parse_host(host).value()) {}

  bool target_must_poll() const override { return true; }
};

const DriverCase kIpv4{"ipv4", [] { return std::make_unique<UdpHarness>("127.0.0.1"); }};
const DriverCase kIpv6{"ipv6", [] { return std::make_unique<UdpHarness>("::1"); }};
const auto kPaths = testing::Values(path_case(kIpv4), path_case(kIpv6));

INSTANTIATE_TEST_SUITE_P(Udp, PathSuite, kPaths, CaseName());
INSTANTIATE_TEST_SUITE_P(Udp, DirectSuite, kPaths, CaseName());
INSTANTIATE_TEST_SUITE_P(Udp, DriverSuite, testing::Values(kIpv4, kIpv6), CaseName());

}  // namespace
}  // namespace dts::conformance
