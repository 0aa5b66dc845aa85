#include "dts/logging.h"

#include <utility>

#include "base/log.h"

namespace dts {

void set_logger(std::shared_ptr<spdlog::logger> logger) { log::set_logger(std::move(logger)); }

}  // namespace dts
