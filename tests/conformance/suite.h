// The suites that every transport passes. One joins them like this:
//
//   const TransportCase kIpv4{"ipv4", [] { return std::make_unique<TransportHarness>(...); }};
//   INSTANTIATE_TEST_SUITE_P(Tcp, LinkSuite, testing::Values(link_case(kIpv4)), CaseName());
//   INSTANTIATE_TEST_SUITE_P(Tcp, TransportSuite, testing::Values(kIpv4), CaseName());
#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <memory>
#include <ostream>
#include <string>

#include "tests/conformance/harness.h"

namespace dts::conformance {

// Each test makes a harness of its own.
template <typename Harness>
struct Case {
  std::string name;
  std::function<std::unique_ptr<Harness>()> make;

  friend void PrintTo(const Case& self, std::ostream* out) { *out << self.name; }
};
using LinkCase = Case<LinkHarness>;
using TransportCase = Case<TransportHarness>;
using CaseName = testing::PrintToStringParamName;

inline LinkCase link_case(const TransportCase& from) { return {from.name, from.make}; }

// For every link.
class LinkSuite : public testing::TestWithParam<LinkCase> {};
// For links that are `direct`.
class DirectSuite : public testing::TestWithParam<LinkCase> {};
// For transports that have a TransportWorker. Give it a case for each address family.
class TransportSuite : public testing::TestWithParam<TransportCase> {};

}  // namespace dts::conformance
