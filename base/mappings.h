// What this process may do to its own memory.
#pragma once

#include "base/bytes.h"
#include "dts/error.h"

namespace dts {

// Fails, naming the cause, unless all of `memory` is mapped for reading and, if asked, for writing.
// Without /proc there is no way to check, and the call succeeds.
Result<> check_mapping(ByteView memory, bool for_writing);

}  // namespace dts
