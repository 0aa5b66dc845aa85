// A whole run drawn from one seed: paths, sizes, two plans, faults and an ending.
#pragma once

#include <cstdint>
#include <string>

#include "base/time.h"
#include "tests/sim/coverage.h"

namespace dts::sim {

struct Outcome {
  std::string violation;  // Empty when every promise held.
  Coverage coverage;
  TimePoint ended_at;

  bool operator==(const Outcome&) const = default;
};

Outcome run_seed(std::uint64_t seed);

}  // namespace dts::sim
