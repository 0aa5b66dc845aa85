// Collects the facts. It changes nothing, except that it creates the run directory.
#pragma once

#include <span>

#include "tools/cli/doctor/facts.h"

namespace dts::doctor {

// `peer` may be empty.
Facts gather(const std::string& config_file, const Result<Config>& config,
             std::span<const Address> peer);

}  // namespace dts::doctor
