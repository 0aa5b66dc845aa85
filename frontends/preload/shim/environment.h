// The shim's environment variables, as they were when the program started.
#pragma once

#include <cstdint>
#include <string_view>

#include "base/time.h"

namespace dts::preload {

struct Environment {
  std::int64_t traffic_min = std::int64_t{256} << 10;  // DTS_PRELOAD_AFTER
  Duration wait{};                                     // DTS_PRELOAD_WAIT
  bool is_verbose = false;                             // DTS_LOG
  bool is_quiet = false;                               // DTS_LOG
};
extern constinit Environment environment;

void read_environment();
// DTS_CONFIG, DTS_LOG or DTS_RUN_DIR, or null.
const char* saved_variable(std::string_view name);

}  // namespace dts::preload
