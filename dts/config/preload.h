// Reads, checks and shows the `preload` setting. See Setting.
#pragma once

#include "dts/config/settings.h"

namespace dts::config {

inline constexpr std::size_t kSubnetsMax = 256;
inline constexpr std::string_view kPreloadKeys[] = {"subnets", "unread_max", "spin"};

// "192.0.2.0/24", "2001:db8::/32", or a bare address for one host.
Result<Subnet> parse_subnet(std::string_view text);
std::string format_subnet(const Subnet& subnet);

Result<> read_preload(const Yaml& value, Config& config);
std::optional<Problem> check_preload(const Config& config);
std::string show_preload(const Config& config);

// Fails if a valid config lacks something that the socket shim needs.
Result<> check_fit_for_shim(const Config& config);

}  // namespace dts::config
