// Reads a scenario's steps, and draws the random ones.
#pragma once

#include "tools/cli/drill/engine/fields.h"

namespace dts::drill {

struct Steps {
  std::vector<Step> steps;
  bool random = false;
};

// Throws as Fields does. People keep seeds to repeat a drill, so what a seed draws must never
// change: neither the arithmetic nor the order of the draws.
Steps read_steps(const Yaml& list, std::uint64_t seed);

}  // namespace dts::drill
