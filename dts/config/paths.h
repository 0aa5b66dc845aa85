// Reads, checks and shows the `paths` and `require` settings. See Setting.
#pragma once

#include "dts/config/settings.h"

namespace dts::config {

inline constexpr std::string_view kPathKeys[] = {
    "name",          "transport", "interface", "address", "port",
    "traffic_class", "mtu",       "gid_index", "carrier", "encrypt"};

// The config's paths, or the default ones if it has none.
std::vector<PathConfig> effective_paths(const Config& config);

// With a key and no paths, a connection also has this path. It is TCP on another NIC than the
// dialled address's, which the two ends find in the handshake.
inline constexpr std::string_view kFoundStandbyName = "tcp2";
std::optional<PathConfig> found_standby(const Config& config);

// Whether the text can be a path's name.
bool is_path_name(std::string_view text);

// As the `port` key spells them.
std::string describe_ports(const PathConfig& path);

Result<> read_paths(const Yaml& value, Config& config);
std::optional<Problem> check_paths(const Config& config);
std::string show_paths(const Config& config);

Result<> read_require(const Yaml& value, Config& config);
std::optional<Problem> check_require(const Config& config);
std::string show_require(const Config& config);

}  // namespace dts::config
