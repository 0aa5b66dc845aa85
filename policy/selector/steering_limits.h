// The figures that several parts of steering share.
#pragma once

#include "base/time.h"

namespace dts::policy {

inline constexpr Duration kProbeInterval = std::chrono::milliseconds(50);
// A move must promise this much more goodput.
inline constexpr double kGainPromised = 2;
// A wait for a CPU can explain anything less.
inline constexpr Duration kAddedDelayMin = std::chrono::milliseconds(10);
// After this many poor readings a path must be clearly better, or noise would let a crowd trickle
// back for minutes.
inline constexpr unsigned kPoorReadingsToSettle = 4;

}  // namespace dts::policy
