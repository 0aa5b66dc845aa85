// `dts stat` for scripts. Every number is an integer.
#include "tools/cli/text/json.h"

#include <algorithm>
#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>
#include <cmath>

#include "tools/cli/stat/view.h"

namespace dts::cli::stat {
namespace {

namespace json = boost::json;

std::int64_t in_ms(Duration duration) {
  return std::max(duration, Duration::zero()) / std::chrono::milliseconds(1);
}

// The shim of 0.1.0 runs inside the program, and records no pid for a socket.
pid_t pid_of(const stats::Snapshot& snapshot, const stats::Socket& socket) {
  return socket.pid != 0 ? socket.pid : snapshot.process.pid;
}

json::value helper_of(const stats::Snapshot& snapshot) {
  return snapshot.process.program != 0 ? json::value(snapshot.process.pid) : nullptr;
}

json::object describe(const PathInfo& path) {
  return {{"name", json_text(path.name)},
          {"transport", json_text(to_string(path.transport))},
          {"state", json_text(to_string(path.state))},
          {"problem", json_text_or_null(path.problem.message)},
          {"round_trip_ns", path.round_trip.count()},
          {"interface", json_text_or_null(path.interface)},
          {"encrypted", path.is_encrypted},
          {"lacks_encryption", path.lacks_encryption},
          {"drained", path.is_drained},
          {"striping", path.is_striping},
          {"share_percent", std::lround(path.share * 100)}};
}

json::object describe(const stats::Snapshot& snapshot, const stats::Connection& connection) {
  const ConnectionInfo& info = connection.info;
  json::array paths;
  for (const PathInfo& path : info.paths) paths.push_back(describe(path));
  json::array switches;
  for (const SwitchRecord& record : info.switches) {
    switches.push_back(json::object{{"ago_ms", in_ms(snapshot.at - record.at)},
                                    {"from", json_text(record.from)},
                                    {"to", json_text(record.to)},
                                    {"reason", json_text(record.reason)}});
  }
  const PathInfo* path = find_path(connection, info.path);
  json::value hold_ms;
  if (!connection.pin.empty() && connection.pin_until != kNever) {
    hold_ms = in_ms(connection.pin_until - snapshot.at);
  }
  return {{"pid", connection.socket ? pid_of(snapshot, *connection.socket) : snapshot.process.pid},
          {"helper", helper_of(snapshot)},
          {"worker", connection.worker},
          {"id", connection.id},
          {"peer", json_text(info.peer.to_string())},
          {"descriptor", connection.socket ? json::value(connection.socket->descriptor) : nullptr},
          {"path", json_text(info.path)},
          {"reason", json_text(info.reason)},
          {"state", json_text(to_string(info.state))},
          {"condition", json_text(identifier(to_string(info.condition)))},
          {"protected", info.is_protected},
          {"paths", std::move(paths)},
          {"round_trip_ns", path == nullptr ? 0 : path->round_trip.count()},
          {"bytes_per_s", static_cast<std::uint64_t>(std::min(info.bytes_per_s, 1e18))},
          {"operations", info.operations},
          {"bytes", connection.bytes},
          {"switches", info.switch_count},
          {"last_switches", std::move(switches)},
          {"pin", json_text_or_null(connection.pin)},
          {"hold_ms", std::move(hold_ms)},
          {"fault", json_text_or_null(connection.fault)},
          {"since_last_poll_ms", in_ms(info.since_last_poll)},
          {"stuck", is_stuck(connection)}};
}

json::object describe(const stats::Snapshot& snapshot) {
  const stats::Totals& totals = snapshot.totals;
  json::array keys;
  for (const std::string& id : key_ids(snapshot)) keys.emplace_back(id);
  json::object switches;
  for (std::size_t cause = 0; cause < stats::kCauses.size(); ++cause) {
    switches[std::string(stats::kCauses[cause].name)] = totals.switches[cause];
  }
  return {
      {"pid", snapshot.process.pid},
      {"name", json_text(snapshot.process.name)},
      {"program", snapshot.process.program != 0 ? json::value(snapshot.process.program) : nullptr},
      {"uid", snapshot.process.user},
      {"keys", std::move(keys)},
      {"key_file_bad", snapshot.keys.is_stale != 0},
      {"problem", json_text_or_null(snapshot.problem.message)},
      {"workers", snapshot.workers},
      {"unlisted", snapshot.unlisted},
      {"totals", json::object{{"opened", totals.opened},
                              {"failed", totals.failed},
                              {"operations", totals.operations},
                              {"bytes", totals.bytes},
                              {"switches", std::move(switches)}}}};
}

}  // namespace

std::string as_json(std::span<const stats::Snapshot> snapshots) {
  json::array processes;
  json::array connections;
  json::array plain;
  for (const stats::Snapshot& snapshot : snapshots) {
    processes.push_back(describe(snapshot));
    for (const stats::Connection& connection : snapshot.connections) {
      connections.push_back(describe(snapshot, connection));
    }
    for (const stats::Socket& socket : snapshot.plain) {
      plain.push_back(json::object{{"pid", pid_of(snapshot, socket)},
                                   {"helper", helper_of(snapshot)},
                                   {"peer", json_text(socket.peer.to_string())},
                                   {"descriptor", socket.descriptor},
                                   {"reason", json_text(socket.reason)}});
    }
  }
  json::object all;
  all["processes"] = std::move(processes);
  all["connections"] = std::move(connections);
  all["plain"] = std::move(plain);
  return json::serialize(all) + '\n';
}

}  // namespace dts::cli::stat
