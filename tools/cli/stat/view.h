// The three forms of `dts stat`, and the tests and wording that they share.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "dts/admin/stats/reader.h"
#include "dts/admin/stats/writer.h"

namespace dts::cli::stat {

inline constexpr Duration kStuckAfter = 4 * stats::kBeatInterval;

inline bool is_stuck(const stats::Connection& connection) {
  return connection.info.since_last_poll >= kStuckAfter;
}
// It has connected, and not ended.
inline bool is_open(const stats::Connection& connection) {
  return connection.info.state != ConnectionState::kConnecting &&
         connection.info.state != ConnectionState::kClosed;
}
inline bool is_unprotected(const stats::Connection& connection) {
  return is_open(connection) && !connection.info.is_protected;
}
// The connection is not on its first path that is not drained, and this end has not pinned it where
// it is.
bool is_on_fallback(const stats::Connection& connection);
bool lacks_encryption(
    const stats::Connection& connection);  // On any path, against this end's wish.
bool has_drained_path(const stats::Connection& connection);
std::vector<std::string> key_ids(const stats::Snapshot& snapshot);
std::string user_name(uid_t user);
// Null if it has none of that name.
const PathInfo* find_path(const stats::Connection& connection, std::string_view name);

// "congested path" as "congested_path".
std::string identifier(std::string_view words);
// Rounded for reading: "18.2us", "3.4s", "29m50s".
std::string rough(Duration duration);

std::string as_table(std::span<const stats::Snapshot> snapshots, bool colour);
std::string as_json(std::span<const stats::Snapshot> snapshots);  // One line.
std::string as_metrics(std::span<const stats::Snapshot> snapshots);

}  // namespace dts::cli::stat
