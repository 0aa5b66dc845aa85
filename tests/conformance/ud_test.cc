// Runs in a lab guest, with both ends on the device of its eth0.
#include "transports/verbs/ud/ud.h"

#include <cstdlib>
#include <stdexcept>

#include "tests/conformance/suite.h"
#include "transports/datagram/datagram.h"

namespace dts::conformance {
namespace {

Address address_in(const std::string& variable) {
  const char* host = std::getenv(variable.c_str());
  if (host == nullptr) throw std::runtime_error("set " + variable + " to a local RoCE address");
  return Address::parse_host(host).value();
}

class UdHarness final : public TransportHarness {
 public:
  explicit UdHarness(const std::string& variable)
      : TransportHarness(transport::make_datagram_transport(transport::make_ud_provider()),
                         {.over_ud = true}, address_in(variable)) {}

  bool target_must_poll() const override { return true; }
};

const TransportCase kIpv4{"ipv4", [] { return std::make_unique<UdHarness>("SELF0"); }};
const TransportCase kIpv6{"ipv6", [] { return std::make_unique<UdHarness>("SELF0_V6"); }};
const auto kLinkCases = testing::Values(link_case(kIpv4), link_case(kIpv6));

INSTANTIATE_TEST_SUITE_P(Ud, LinkSuite, kLinkCases, CaseName());
INSTANTIATE_TEST_SUITE_P(Ud, DirectSuite, kLinkCases, CaseName());
INSTANTIATE_TEST_SUITE_P(Ud, TransportSuite, testing::Values(kIpv4, kIpv6), CaseName());

}  // namespace
}  // namespace dts::conformance
