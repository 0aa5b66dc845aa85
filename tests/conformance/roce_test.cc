// Runs in a lab guest, with both ends on the device of its eth0.
#include "transports/verbs/roce.h"

#include <cstdlib>
#include <stdexcept>

#include "tests/conformance/suite.h"

namespace dts::conformance {
namespace {

std::unique_ptr<DriverHarness> make_harness(const std::string& variable) {
  const char* host = std::getenv(variable.c_str());
  if (host == nullptr) throw std::runtime_error("set " + variable + " to a local RoCE address");
  return std::make_unique<DriverHarness>(transport::make_roce_transport(), transport::PathSpec{},
                                         Address::parse_host(host).value());
}

const DriverCase kIpv4{"ipv4", [] { return make_harness("SELF0"); }};
const DriverCase kIpv6{"ipv6", [] { return make_harness("SELF0_V6"); }};
const auto kPathCases = testing::Values(path_case(kIpv4), path_case(kIpv6));

INSTANTIATE_TEST_SUITE_P(Roce, PathSuite, kPathCases, CaseName());
INSTANTIATE_TEST_SUITE_P(Roce, DirectSuite, kPathCases, CaseName());
INSTANTIATE_TEST_SUITE_P(Roce, DriverSuite, testing::Values(kIpv4, kIpv6), CaseName());

}  // namespace
}  // namespace dts::conformance
