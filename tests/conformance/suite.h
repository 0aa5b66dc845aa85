// The suites that every transport passes. One joins them like this:
//
//   const DriverCase kIpv4{"ipv4", [] { return std::make_unique<DriverHarness>(...); }};
//   INSTANTIATE_TEST_SUITE_P(Tcp, PathSuite, testing::Values(path_case(kIpv4)), CaseName());
//   INSTANTIATE_TEST_SUITE_P(Tcp, DriverSuite, testing::Values(kIpv4), CaseName());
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
using PathCase = Case<PathHarness>;
using DriverCase = Case<DriverHarness>;
using CaseName = testing::PrintToStringParamName;

inline PathCase path_case(const DriverCase& from) { return {from.name, from.make}; }

// For every path.
class PathSuite : public testing::TestWithParam<PathCase> {};
// For paths that are `direct`.
class DirectSuite : public testing::TestWithParam<PathCase> {};
// For transports that have a Driver. Give it a case for each address family.
class DriverSuite : public testing::TestWithParam<DriverCase> {};

}  // namespace dts::conformance
