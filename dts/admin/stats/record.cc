#include "dts/admin/stats/record.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <span>

namespace dts::stats {
namespace {

using layout::Record;

constexpr std::size_t kNameBytesMax = 32;
constexpr std::string_view kCut = "...";
// The fault, the reason, and one for each path and each switch.
constexpr std::size_t kRemarksMax = 2 + kPathsMax + layout::kSwitchesShown;
static_assert((kPathsMax + 1) * (kNameBytesMax + 1) + kRemarksMax * 16 <= sizeof(Record::text));

class TextWriter {
 public:
  explicit TextWriter(std::span<char> room) : room_(room) {}

  void put(std::string_view text, std::size_t bytes_max) {
    text = text.substr(0, text.find('\0'));
    if (text.size() > bytes_max) {
      std::size_t kept = bytes_max - kCut.size();
      while (kept > 0 && (text[kept] & 0xc0) == 0x80) --kept;  // Not within a UTF-8 character.
      append(text.substr(0, kept));
      text = kCut;
    }
    append(text);
    room_ = room_.subspan(1);
  }

  // Short ones stay whole, and the long ones share the rest evenly.
  void put_all(std::span<const std::string_view> texts) {
    const auto need = [&](std::size_t bytes_max) {
      std::size_t sum = 0;
      for (const std::string_view text : texts) sum += std::min(text.size(), bytes_max) + 1;
      return sum;
    };
    std::size_t bytes_max = room_.size();
    while (need(bytes_max) > room_.size()) bytes_max -= bytes_max / 16 + 1;
    for (const std::string_view text : texts) put(text, bytes_max);
  }

 private:
  void append(std::string_view text) {
    std::ranges::copy(text, room_.begin());
    room_ = room_.subspan(text.size());
  }

  std::span<char> room_;  // Starts as zeros.
};

std::string take(std::string_view& text) {
  const std::string_view first = text.substr(0, text.find('\0'));
  text.remove_prefix(std::min(first.size() + 1, text.size()));
  return std::string(first);
}

template <typename Enum>
constexpr std::uint8_t number(Enum value) {
  return static_cast<std::uint8_t>(value);
}

}  // namespace

Record encode(std::uint32_t worker, std::uint64_t connection, const ConnectionInfo& info,
              const Extras& extras, TimePoint now) {
  const auto paths = std::span(info.paths).first(std::min(info.paths.size(), kPathsMax));
  const auto switches =
      std::span(info.switches).last(std::min(info.switches.size(), layout::kSwitchesShown));
  const auto index_of = [&](const std::string& name) {
    const auto found = std::ranges::find(paths, name, &PathInfo::name);
    return found == paths.end() ? layout::kNoPath : number(found - paths.begin());
  };
  Record record{.at = now.time_since_epoch().count(),
                .worker = worker,
                .kind = layout::Kind::kConnection,
                .state = number(info.state),
                .condition = number(info.condition),
                .is_protected = info.is_protected,
                .connection = connection,
                .operations = info.operations,
                .bytes = extras.bytes_moved,
                .bytes_per_s = info.bytes_per_s > 0
                                   ? static_cast<std::uint64_t>(std::min(info.bytes_per_s, 1e18))
                                   : 0,
                .switch_count = info.switch_count,
                .pin_until = extras.pin_until.time_since_epoch().count(),
                .switches = number(switches.size()),
                .path_count = number(paths.size()),
                .path = index_of(info.path)};
  if (!info.peer.empty()) std::memcpy(&record.peer, info.peer.data(), info.peer.size());

  TextWriter text(record.text);
  text.put(extras.pin, kNameBytesMax);
  // The reason is nearly always that of the last switch, and then takes no room.
  const bool repeats = !switches.empty() && switches.back().reason == info.reason;
  std::array<std::string_view, kRemarksMax> remarks = {
      extras.fault, repeats ? std::string_view() : std::string_view(info.reason)};
  std::size_t remark_count = 2;
  for (std::size_t i = 0; i < paths.size(); ++i) {
    const PathInfo& path = paths[i];
    record.paths[i] = {
        static_cast<std::uint32_t>(std::clamp<std::int64_t>(
            path.round_trip.count(), 0, std::numeric_limits<std::uint32_t>::max())),
        number(number(path.transport) | (path.is_encrypted ? layout::kEncrypted : 0) |
               (path.lacks_encryption ? layout::kLacksEncryption : 0) |
               (path.is_drained ? layout::kDrained : 0)),
        number(path.state), number(path.problem.code),
        number(std::lround(path.share * 100) | (path.is_striping ? layout::kStriping : 0))};
    text.put(path.name, kNameBytesMax);
    remarks[remark_count++] =
        path.state == PathState::kDown ? path.problem.message : path.interface;
  }
  for (std::size_t i = 0; i < switches.size(); ++i) {
    record.switched_at[i] = TimePoint(switches[i].at).time_since_epoch().count();
    record.switched_from[i] = index_of(switches[i].from);
    record.switched_to[i] = index_of(switches[i].to);
    remarks[remark_count++] = switches[i].reason;
  }
  text.put_all(std::span(remarks).first(remark_count));
  return record;
}

std::optional<Connection> decode(const Record& record) {
  const auto negative = [](std::int64_t time) { return time < 0; };
  if (record.kind != layout::Kind::kConnection || record.path_count > kPathsMax ||
      record.switches > layout::kSwitchesShown || record.state > number(ConnectionState::kClosed) ||
      record.condition > number(Condition::kDeadPeer) || negative(record.at) ||
      negative(record.pin_until) || std::ranges::any_of(record.switched_at, negative)) {
    return std::nullopt;
  }
  std::string_view text(record.text.data(), record.text.size());
  Connection connection{.worker = record.worker,
                        .id = record.connection,
                        .published_at = TimePoint(Duration(record.at)),
                        .bytes = record.bytes,
                        .pin = take(text),
                        .pin_until = TimePoint(Duration(record.pin_until))};
  ConnectionInfo& info = connection.info;
  info.state = static_cast<ConnectionState>(record.state);
  info.condition = static_cast<Condition>(record.condition);
  info.is_protected = record.is_protected != 0;
  info.peer = Address::from_sockaddr(reinterpret_cast<const sockaddr*>(&record.peer));
  info.switch_count = record.switch_count;
  info.bytes_per_s = static_cast<double>(record.bytes_per_s);
  info.operations = record.operations;
  for (const layout::Path& path : std::span(record.paths).first(record.path_count)) {
    if (path.state > number(PathState::kActive)) return std::nullopt;
    info.paths.push_back({take(text),
                          static_cast<TransportKind>(path.transport & layout::kTransportMask),
                          static_cast<PathState>(path.state),
                          Error{static_cast<Errc>(path.problem)}, Duration(path.round_trip_ns)});
    info.paths.back().is_encrypted = (path.transport & layout::kEncrypted) != 0;
    info.paths.back().lacks_encryption = (path.transport & layout::kLacksEncryption) != 0;
    info.paths.back().is_drained = (path.transport & layout::kDrained) != 0;
    info.paths.back().is_striping = (path.stripe & layout::kStriping) != 0;
    info.paths.back().share = std::min(path.stripe & ~layout::kStriping, 100) / 100.0;
  }
  const auto name_of = [&](std::size_t path) {
    return path < info.paths.size() ? info.paths[path].name : std::string();
  };
  info.path = name_of(record.path);
  connection.fault = take(text);
  info.reason = take(text);
  for (PathInfo& path : info.paths) {
    (path.state == PathState::kDown ? path.problem.message : path.interface) = take(text);
  }
  for (std::size_t i = 0; i < record.switches; ++i) {
    info.switches.push_back({TimePoint(Duration(record.switched_at[i])),
                             name_of(record.switched_from[i]), name_of(record.switched_to[i]),
                             take(text)});
  }
  if (info.reason.empty() && !info.switches.empty()) info.reason = info.switches.back().reason;
  return connection;
}

Record encode(const Socket& socket) {
  Record record{.kind = layout::Kind::kSocket,
                .connection = socket.connection,
                .operations = static_cast<std::uint64_t>(socket.descriptor),
                .bytes = static_cast<std::uint64_t>(socket.pid)};
  if (!socket.peer.empty()) std::memcpy(&record.peer, socket.peer.data(), socket.peer.size());
  TextWriter(record.text).put(socket.reason, record.text.size() - 1);
  return record;
}

std::optional<Socket> decode_socket(const Record& record) {
  if (record.kind != layout::Kind::kSocket || record.operations > std::numeric_limits<int>::max()) {
    return std::nullopt;
  }
  std::string_view text(record.text.data(), record.text.size());
  return Socket{static_cast<int>(record.operations),
                Address::from_sockaddr(reinterpret_cast<const sockaddr*>(&record.peer)),
                record.connection, take(text), static_cast<pid_t>(record.bytes)};
}

}  // namespace dts::stats
