// Reads, checks and shows the `paths` and `require` settings. See Setting.
#pragma once

#include "dts/config/settings.h"

namespace dts::config {

inline constexpr std::string_view kPathKeys[] = {"name",    "transport", "interface",
                                                 "address", "port",      "traffic_class",
                                                 "mtu",     "gid_index", "carrier"};

// The config's paths, or the default ones if it has none.
std::vector<PathConfig> effective_paths(const Config& config);

// As the `port` key spells them.
std::string describe_ports(const PathConfig& path);

Result<> read_paths(const Yaml& value, Config& config);
std::optional<Problem> check_paths(const Config& config);
std::string show_paths(const Config& config);

Result<> read_require(const Yaml& value, Config& config);
std::optional<Problem> check_require(const Config& config);
std::string show_require(const Config& config);

}  // namespace dts::config
