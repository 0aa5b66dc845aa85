// The name under which dts/core calls is_due(). New code includes policy/deadline.h.
#pragma once

#include "policy/deadline.h"

namespace dts::policy {

inline bool due(TimePoint at, TimePoint now, TimePoint& next) { return is_due(at, now, next); }

}  // namespace dts::policy
