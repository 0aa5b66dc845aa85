// A load's report, for people and for scripts.
#pragma once

#include <string>

#include "tools/cli/load/client.h"

namespace dts::cli {

std::string report_as_text(const load::ClientOptions& options, const load::Report& report);
std::string report_as_json(const load::ClientOptions& options, const load::Report& report);

}  // namespace dts::cli
