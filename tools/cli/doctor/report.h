// The doctor's two outputs. Each ends in a newline.
#pragma once

#include "tools/cli/doctor/checks.h"

namespace dts::doctor {

std::string report_as_text(const Facts& facts, const Findings& findings, bool colour);
std::string report_as_json(const Facts& facts, const Findings& findings);

}  // namespace dts::doctor
