// The bounds that the parts of FailureDetector share.
#pragma once

#include <chrono>
#include <cstdint>

#include "base/time.h"

namespace dts::policy {

inline constexpr Duration kSuspendAfterMin = std::chrono::milliseconds(200);
inline constexpr std::uint32_t kLargeGroup =
    16;  // Neighbours on one path, from which on they economise.

}  // namespace dts::policy
