// `dts stat` for people.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <vector>

#include "dts/admin/stats/directory.h"
#include "dts/config/paths.h"
#include "tools/cli/stat/view.h"
#include "tools/cli/text/escape.h"
#include "tools/cli/text/figures.h"

namespace dts::cli::stat {
namespace {

struct Cell {
  std::string text;
  Tone tone = Tone::kPlain;
};

constexpr std::array<std::string_view, 10> kHeadings = {
    "PEER",      "PATH", "STATE", "PROTECTED", "STANDBY",
    "ENCRYPTED", "RTT",  "RATE",  "SWITCHES",  "POLLED"};

struct Entry {
  std::array<Cell, kHeadings.size()> cells;
  std::vector<Cell> notes;  // A line each, below the cells.
};

std::string paint(const Cell& cell, bool colour) {
  return toned(plain(cell.text), cell.tone, colour);
}

std::string rate(double bytes_per_s) {
  constexpr std::array<std::string_view, 5> kUnits = {"B", "KiB", "MiB", "GiB", "TiB"};
  std::size_t unit = 0;
  for (; bytes_per_s >= 1024 && unit + 1 < kUnits.size(); ++unit) bytes_per_s /= 1024;
  return fmt::format("{:.{}f} {}/s", bytes_per_s, unit == 0 ? 0 : 1, kUnits[unit]);
}

Cell state_of(const ConnectionInfo& info) {
  const bool healthy = info.condition == Condition::kHealthy;
  const std::string_view state = to_string(info.state);
  if (info.state == ConnectionState::kRunning) {
    return healthy ? Cell{"healthy"} : Cell{std::string(to_string(info.condition)), Tone::kWarning};
  }
  return {healthy ? std::string(state) : fmt::format("{} ({})", state, to_string(info.condition)),
          info.state == ConnectionState::kSuspended ? Tone::kBad : Tone::kWarning};
}

Cell standbys_of(const ConnectionInfo& info) {
  Cell cell;
  for (const PathInfo& path : info.paths) {
    if (path.state == PathState::kActive) continue;
    const bool down = path.state == PathState::kDown;
    cell.text += (cell.text.empty() ? "" : ", ") + path.name + (down ? " down" : " up");
    if (down) cell.tone = Tone::kWarning;
  }
  return cell.text.empty() ? Cell{"none"} : cell;
}

Cell encrypted_paths_of(const stats::Connection& connection) {
  Cell cell{.tone = lacks_encryption(connection) ? Tone::kWarning : Tone::kPlain};
  for (const PathInfo& path : connection.info.paths) {
    if (path.is_encrypted) cell.text += (cell.text.empty() ? "" : ", ") + path.name;
  }
  if (cell.text.empty()) cell.text = "none";
  return cell;
}

std::vector<Cell> notes_on(const stats::Connection& connection, TimePoint now) {
  const ConnectionInfo& info = connection.info;
  std::vector<Cell> notes;
  if (!connection.fault.empty()) notes.push_back({"drill: " + connection.fault, Tone::kBad});
  if (!connection.pin.empty()) {
    notes.push_back(
        {"pinned to " + connection.pin +
             (connection.pin_until == kNever ? " with no time limit"
                                             : " for another " + rough(connection.pin_until - now)),
         Tone::kWarning});
  }
  std::string shares;
  for (const PathInfo& path : info.paths) {
    if (!path.is_striping) continue;
    shares += fmt::format("{}{} {:.0f}%", shares.empty() ? "" : ", ", path.name, path.share * 100);
  }
  if (!shares.empty()) notes.push_back({"striping: " + shares});
  for (const PathInfo& path : info.paths) {
    if (path.state == PathState::kDown && !path.problem.message.empty()) {
      notes.push_back({path.name + " is down: " + path.problem.message, Tone::kWarning});
    }
    if (path.name == config::kFoundStandbyName && !path.interface.empty()) {
      notes.push_back({path.name + " is on " + path.interface, Tone::kFaint});
    }
    if (path.is_drained) notes.push_back({path.name + " is drained", Tone::kWarning});
    if (path.lacks_encryption) {
      notes.push_back(
          {path.name + " is in the clear, since the peer does not encrypt it", Tone::kWarning});
    }
  }
  if (info.switches.empty() && is_on_fallback(connection)) {
    notes.push_back({"began on " + info.path + ": " + info.reason, Tone::kFaint});
  }
  for (auto at = info.switches.rbegin(); at != info.switches.rend(); ++at) {
    notes.push_back(
        {fmt::format("{} ago, {} -> {}: {}", rough(now - at->at), at->from, at->to, at->reason),
         Tone::kFaint});
  }
  return notes;
}

Entry entry_for(const stats::Connection& connection, TimePoint now) {
  const ConnectionInfo& info = connection.info;
  const PathInfo* path = find_path(connection, info.path);
  const bool measured = path != nullptr && path->round_trip > Duration::zero();
  const bool stuck = is_stuck(connection);
  const std::string polled = rough(info.since_last_poll) + " ago";
  return {{Cell{info.peer.empty() ? "-" : info.peer.to_string()},
           {path == nullptr ? "-" : fmt::format("{} ({})", path->name, to_string(path->transport)),
            is_on_fallback(connection) ? Tone::kWarning : Tone::kPlain},
           state_of(info),
           info.is_protected ? Cell{"yes", Tone::kGood} : Cell{"NO", Tone::kBad},
           standbys_of(info),
           encrypted_paths_of(connection),
           {measured ? rough(path->round_trip) : "-"},
           {stuck ? "-" : rate(info.bytes_per_s)},
           {std::to_string(info.switch_count)},
           stuck ? Cell{polled + " STUCK", Tone::kBad} : Cell{polled}},
          notes_on(connection, now)};
}

std::string heading(const stats::Snapshot& snapshot, bool colour) {
  const auto& [pid, name, program, user, directory] = snapshot.process;
  const std::string of_user = user != geteuid() ? ", user " + user_name(user) : "";
  std::string text =
      paint({program != 0 ? fmt::format("{} (pid {}, helper {}{})", name, program, pid, of_user)
                          : fmt::format("{} (pid {}{})", name, pid, of_user),
             Tone::kBold},
            colour);
  if (snapshot.problem.code != Errc::kOk) {
    return text + ": " + paint({snapshot.problem.message, Tone::kBad}, colour) + '\n';
  }
  text +=
      ": " + counted(snapshot.connections.size() + snapshot.unlisted, "connection", "connections");
  const auto flag = [&](std::uint64_t count, std::string_view what, Tone tone) {
    if (count != 0) text += ", " + paint({fmt::format("{} {}", count, what), tone}, colour);
  };
  flag(std::ranges::count_if(snapshot.connections, is_unprotected), "unprotected", Tone::kBad);
  flag(std::ranges::count_if(snapshot.connections, is_on_fallback), "on a fallback",
       Tone::kWarning);
  flag(std::ranges::count_if(snapshot.connections, is_stuck), "not being polled", Tone::kBad);
  flag(snapshot.plain.size(), "more on plain TCP", Tone::kWarning);
  flag(snapshot.unlisted, "not listed", Tone::kWarning);
  const stats::Totals& totals = snapshot.totals;
  return text + fmt::format("; in all {} opened, {} failed, {}\n", totals.opened, totals.failed,
                            counted(std::reduce(totals.switches.begin(), totals.switches.end()),
                                    "switch", "switches"));
}

// One key needs no mention.
std::string keys_of(const stats::Snapshot& snapshot, bool colour) {
  const std::vector<std::string> ids = key_ids(snapshot);
  const bool is_stale = snapshot.keys.is_stale != 0;
  if (ids.size() < 2 && !is_stale) return "";
  const std::string text = fmt::format("keys: {}{}", fmt::join(ids, ", "),
                                       is_stale ? "; its key_file is now bad or missing" : "");
  return "  " + paint({text, is_stale ? Tone::kBad : Tone::kFaint}, colour) + '\n';
}

std::string lay_out(const std::vector<Entry>& entries, bool colour) {
  std::array<std::size_t, kHeadings.size()> widths{};
  for (const Entry& entry : entries) {
    for (std::size_t i = 0; i < widths.size(); ++i) {
      widths[i] = std::max(widths[i], entry.cells[i].text.size());
    }
  }
  std::string text;
  for (const Entry& entry : entries) {
    for (std::size_t i = 0; i < widths.size(); ++i) {
      text += "  " + paint(entry.cells[i], colour);
      if (i + 1 < widths.size()) text.append(widths[i] - entry.cells[i].text.size(), ' ');
    }
    text += '\n';
    for (const Cell& note : entry.notes) text += "      " + paint(note, colour) + '\n';
  }
  return text;
}

// Trouble comes first, since a live view shows only what fits the screen.
bool needs_attention(const stats::Connection* connection) {
  return is_stuck(*connection) || is_unprotected(*connection) || is_on_fallback(*connection) ||
         connection->info.condition != Condition::kHealthy || !connection->fault.empty();
}

bool has_trouble(const stats::Snapshot* snapshot) {
  return snapshot->problem.code != Errc::kOk || snapshot->keys.is_stale != 0 ||
         std::ranges::any_of(snapshot->connections,
                             [](const auto& each) { return needs_attention(&each); });
}

std::string connections_of(const stats::Snapshot& snapshot, bool colour) {
  if (snapshot.connections.empty()) return "";
  std::vector<const stats::Connection*> order;
  for (const stats::Connection& connection : snapshot.connections) order.push_back(&connection);
  std::ranges::stable_partition(order, needs_attention);

  std::vector<Entry> entries(1);
  for (std::size_t i = 0; i < kHeadings.size(); ++i) {
    entries[0].cells[i] = {std::string(kHeadings[i]), Tone::kFaint};
  }
  for (const auto* connection : order) entries.push_back(entry_for(*connection, snapshot.at));
  return lay_out(entries, colour);
}

}  // namespace

std::string as_table(std::span<const stats::Snapshot> snapshots, bool colour) {
  if (snapshots.empty())
    return stats::acts_for_host() ? "No dts process is running.\n"
                                  : "No dts process of this user is running.\n";
  std::vector<const stats::Snapshot*> order;
  for (const stats::Snapshot& snapshot : snapshots) order.push_back(&snapshot);
  std::ranges::stable_partition(order, has_trouble);
  std::string text;
  for (const stats::Snapshot* snapshot : order) {
    text += (text.empty() ? "" : "\n") + heading(*snapshot, colour) + keys_of(*snapshot, colour) +
            connections_of(*snapshot, colour);
    for (const stats::Socket& socket : snapshot->plain) {
      text += fmt::format("  {}  {}\n", socket.peer.to_string(),
                          paint({"plain TCP: " + socket.reason, Tone::kWarning}, colour));
    }
  }
  return text;
}

}  // namespace dts::cli::stat
