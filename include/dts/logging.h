// Where dts writes its log: one line per change of state, with the cause.
#pragma once

#include <memory>

namespace spdlog {
class logger;  // NOLINT(readability-identifier-naming): spdlog's own name.
}

namespace dts {

// For the whole process, from any thread. `logger` must be thread-safe and must not call dts. Its
// own level applies instead of DTS_LOG. Null goes back to standard error.
void set_logger(std::shared_ptr<spdlog::logger> logger);

}  // namespace dts
