#include "tools/cli/stat/view.h"

#include <fmt/core.h>

#include <algorithm>
#include <boost/locale/utf.hpp>

namespace dts::cli::stat {
namespace {

// Controls, line separators, and the marks that reorder the text around them.
bool is_unsafe(char32_t c) {
  return c < 0x20 || (c >= 0x7f && c <= 0x9f) || (c >= 0x2028 && c <= 0x202e) ||
         (c >= 0x2066 && c <= 0x2069);
}

}  // namespace

bool is_on_fallback(const board::Connection& connection) {
  const ConnectionInfo& info = connection.info;
  return is_open(connection) && !info.paths.empty() && info.path != info.paths.front().name &&
         info.path != connection.pin;
}

const PathInfo* find_path(const board::Connection& connection, std::string_view name) {
  const auto found = std::ranges::find(connection.info.paths, name, &PathInfo::name);
  return found == connection.info.paths.end() ? nullptr : &*found;
}

std::string printable(std::string_view text) {
  namespace utf = boost::locale::utf;
  std::string safe;
  for (auto at = text.begin(); at != text.end();) {
    const auto start = at;
    const utf::code_point c = utf::utf_traits<char>::decode(at, text.end());
    const bool invalid = c == utf::illegal || c == utf::incomplete;
    if (invalid) at = start + 1;
    safe += invalid || is_unsafe(c) ? std::string_view("\ufffd") : std::string_view(start, at);
  }
  return safe;
}

std::string identifier(std::string_view words) {
  std::string name(words);
  std::ranges::replace(name, ' ', '_');
  return name;
}

std::string counted(std::uint64_t count, std::string_view one, std::string_view many) {
  return fmt::format("{} {}", count, count == 1 ? one : many);
}

std::string rough(Duration duration) {
  using namespace std::chrono_literals;
  duration = std::max(duration, Duration::zero());
  const auto in = [&](Duration unit) { return std::chrono::duration<double>(duration) / unit; };
  if (duration < 1ms) return fmt::format("{:.1f}us", in(1us));
  if (duration < 1s) return fmt::format("{:.{}f}ms", in(1ms), duration < 10ms ? 1 : 0);
  if (duration < 1min) return fmt::format("{:.1f}s", in(1s));
  if (duration < 1h) return fmt::format("{}m{:02}s", duration / 1min, duration % 1min / 1s);
  return fmt::format("{}h{:02}m", duration / 1h, duration % 1h / 1min);
}

}  // namespace dts::cli::stat
