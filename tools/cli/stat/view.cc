#include "tools/cli/stat/view.h"

#include <fmt/format.h>
#include <pwd.h>

#include <algorithm>
#include <array>

namespace dts::cli::stat {

bool is_on_fallback(const stats::Connection& connection) {
  const ConnectionInfo& info = connection.info;
  const auto first = std::ranges::find(info.paths, false, &PathInfo::is_drained);
  return is_open(connection) && first != info.paths.end() && info.path != first->name &&
         info.path != connection.pin;
}

bool lacks_encryption(const stats::Connection& connection) {
  return std::ranges::any_of(connection.info.paths, &PathInfo::lacks_encryption);
}

bool has_drained_path(const stats::Connection& connection) {
  return std::ranges::any_of(connection.info.paths, &PathInfo::is_drained);
}

std::vector<std::string> key_ids(const stats::Snapshot& snapshot) {
  std::vector<std::string> ids;
  for (const std::uint64_t id : snapshot.keys.ids) {
    if (id != 0) ids.push_back(fmt::format("{:08x}", id));
  }
  return ids;
}

std::string user_name(uid_t user) {
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 4096> room;
  getpwuid_r(user, &entry, room.data(), room.size(), &found);
  return found != nullptr ? found->pw_name : std::to_string(user);
}

const PathInfo* find_path(const stats::Connection& connection, std::string_view name) {
  const auto found = std::ranges::find(connection.info.paths, name, &PathInfo::name);
  return found == connection.info.paths.end() ? nullptr : &*found;
}

std::string identifier(std::string_view words) {
  std::string name(words);
  std::ranges::replace(name, ' ', '_');
  return name;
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
