// Which config a program reads when it names none.
#pragma once

#include <string>

namespace dts::config {

inline constexpr char kHostDirectory[] = "/etc/dts";
inline constexpr char kHostFile[] = "/etc/dts/dts.yaml";

// The file that DTS_CONFIG names, or else the host's. Empty if there is neither.
std::string default_file();

}  // namespace dts::config
