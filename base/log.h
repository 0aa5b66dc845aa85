// One line per state change, through spdlog, without its headers.
#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>

namespace dts::log {

enum class Level { kDebug, kInfo, kWarning };

// Writes to standard error. DTS_LOG (debug, info, warn, off) sets the level; the default is warn.
void write(Level level, std::string_view line);

// `text` with control characters replaced, for words that came from a peer.
std::string printable(std::string_view text);

template <typename... Args>
void debug(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::kDebug, fmt::format(format, std::forward<Args>(args)...));
}
template <typename... Args>
void info(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::kInfo, fmt::format(format, std::forward<Args>(args)...));
}
template <typename... Args>
void warning(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::kWarning, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace dts::log
