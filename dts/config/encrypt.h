// Reads, checks and shows the `encrypt` setting, of a config and of a path. See Setting.
#pragma once

#include "dts/config/settings.h"

namespace dts::config {

// What holds for this path. It is never kAuto.
Encryption encryption_of(const Config& config, const PathConfig& path);

Result<> read_encryption(const Yaml& value, Encryption& into);
std::string_view describe(Encryption encryption);

Result<> read_encrypt(const Yaml& value, Config& config);
std::optional<Problem> check_encrypt(const Config& config);
std::string show_encrypt(const Config& config);

}  // namespace dts::config
