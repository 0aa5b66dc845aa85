// Reads, checks and shows the `stripe` setting. See Setting.
#pragma once

#include "dts/config/settings.h"

namespace dts::config {

// What a config with no paths has beside its effective paths: "roce2" and so on, for a host's
// further RoCE ports. They leave room for TCP.
std::vector<PathConfig> further_roce_paths(const Config& config);

bool is_in_stripe(const Config& config, const PathConfig& path);

Result<> read_stripe(const Yaml& value, Config& config);
std::optional<Problem> check_stripe(const Config& config);
std::string show_stripe(const Config& config);

}  // namespace dts::config
