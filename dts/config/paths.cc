#include "dts/config/paths.h"

#include <net/if.h>

#include <algorithm>
#include <bit>
#include <limits>

#include "base/text.h"
#include "base/units.h"
#include "dts/config/encrypt.h"

namespace dts {
namespace {

// Indexed by TransportKind, which leaves 0 free for `require: none`.
constexpr std::string_view kTransportWords[] = {"none", "roce", "tcp", "iwarp", "datagram"};
constexpr std::string_view kCarrierWords[] = {"udp", "ud"};

bool is_known(TransportKind kind) {
  const auto index = static_cast<std::size_t>(kind);
  return index != 0 && index < std::size(kTransportWords);
}

}  // namespace

std::string_view to_string(TransportKind kind) {
  return is_known(kind) ? kTransportWords[static_cast<std::size_t>(kind)] : "unknown";
}

namespace config {
namespace {

constexpr std::size_t kNameBytesMax = 32;
constexpr int kPortsMax = 4096;

template <typename T, typename Field>
Result<> read_number(const Yaml& field, Field& into) {
  const auto number = field.as(parse_count);
  if (!number) return number.error();
  if (constexpr T kMost = std::numeric_limits<T>::max(); *number > kMost) {
    return field.error(std::to_string(*number) + " is outside its limits, 0 to " +
                       std::to_string(kMost));
  }
  into = static_cast<T>(*number);
  return {};
}

// "7472", or "7472-7535".
Result<std::pair<std::uint16_t, std::uint16_t>> parse_ports(std::string_view text) {
  const auto parse_port = [](std::string_view part) -> Result<std::uint16_t> {
    const auto number = parse_count(part);
    if (!number) return number.error();
    if (*number <= UINT16_MAX) return static_cast<std::uint16_t>(*number);
    return Error{Errc::kConfig, std::to_string(*number) + " is outside its limits, 0 to 65535"};
  };
  const std::size_t dash = text.find('-', 1);
  const auto first = parse_port(text.substr(0, dash));
  if (dash == std::string_view::npos) {
    if (!first) return first.error();
    return std::pair(*first, std::uint16_t{0});
  }
  const auto last = parse_port(text.substr(dash + 1));
  if (first && last && *last != 0) return std::pair(*first, *last);
  return Error{Errc::kConfig, quote(text) + " is not a range of ports, such as 7472-7535"};
}

Result<> read_path_field(const Yaml& field, PathConfig& path) {
  if (field.key() == "transport") {
    const auto index = field.keyword(std::span(kTransportWords).subspan(1));
    if (!index) return index.error();
    path.transport = static_cast<TransportKind>(*index + 1);
  } else if (field.key() == "carrier") {
    const auto index = field.keyword(kCarrierWords);
    if (!index) return index.error();
    path.carrier = static_cast<Carrier>(*index);
  } else if (field.key() == "encrypt") {
    return read_encryption(field, path.encrypt);
  } else if (field.key() == "address") {
    const auto address = field.as(Address::parse_host);
    if (!address) return address.error();
    path.address = *address;
  } else if (field.key() == "port") {
    const auto ports = field.as(parse_ports);
    if (!ports) return ports.error();
    std::tie(path.port, path.port_last) = *ports;
  } else if (field.key() == "traffic_class") {
    return read_number<std::uint8_t>(field, path.traffic_class);
  } else if (field.key() == "mtu") {
    return read_number<std::uint16_t>(field, path.mtu);
  } else if (field.key() == "gid_index") {
    return read_number<std::uint8_t>(field, path.gid_index);
  } else {
    const auto text = field.text();
    if (!text) return text.error();
    (field.key() == "name" ? path.name : path.interface) = trim(*text);
  }
  return {};
}

Result<> read_path(const Yaml& item, PathConfig& path) {
  const auto fields = item.fields(kPathKeys);
  if (!fields) return fields.error();
  for (const Yaml& field : *fields) {
    if (auto read = read_path_field(field, path); !read) return read;
  }
  for (const std::string_view needed : {"name", "transport"}) {
    if (std::ranges::find(*fields, needed, &Yaml::key) == fields->end()) {
      return item.error_at(item.place() + '.' + std::string(needed),
                           "missing; each path needs one");
    }
  }
  return {};
}

bool is_name_letter(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_' ||
         c == '.' || c == '-';
}

std::optional<Problem> check_transport_keys(const PathConfig& path) {
  const bool is_datagram = path.transport == TransportKind::kDatagram;
  if (path.carrier != Carrier::kUdp && !is_datagram) {
    return Problem{"carrier", "only a datagram path has one"};
  }
  if (path.transport == TransportKind::kRoce || path.carrier == Carrier::kUd) return std::nullopt;
  if (path.traffic_class && !is_datagram) {
    return Problem{"traffic_class", "only a roce or datagram path has one"};
  }
  if (path.mtu == 0 && !path.gid_index) return std::nullopt;
  return Problem{path.mtu != 0 ? "mtu" : "gid_index",
                 "only a roce path has one, or a datagram path over ud"};
}

// Unless the config shows their addresses to differ.
bool ports_clash(const PathConfig& one, const PathConfig& other) {
  const auto is_pair = [&](TransportKind first, TransportKind second) {
    return one.transport == first && other.transport == second;
  };
  // A range has other ports to offer.
  if (one.port == 0 || one.port != other.port ||
      std::max(one.port_last, other.port_last) > one.port ||
      !(is_pair(TransportKind::kIwarp, TransportKind::kTcp) ||
        is_pair(TransportKind::kTcp, TransportKind::kIwarp))) {
    return false;
  }
  if (!one.address.empty() && !other.address.empty()) return one.address == other.address;
  return one.interface.empty() || other.interface.empty() || one.interface == other.interface;
}

// The problem's place is a key of the path.
std::optional<Problem> check_path(const PathConfig& path, std::span<const PathConfig> earlier) {
  if (!is_path_name(path.name)) {
    return Problem{"name", quote(path.name) + " is not 1 to " + std::to_string(kNameBytesMax) +
                               " of A-Z, a-z, 0-9, \"_\", \".\" and \"-\""};
  }
  if (lower_case(path.name) == "auto") return Problem{"name", quote(path.name) + " is reserved"};
  if (std::ranges::find(earlier, path.name, &PathConfig::name) != earlier.end()) {
    return Problem{"name", "duplicate; an earlier path is also named " + quote(path.name)};
  }
  if (!is_known(path.transport)) return Problem{"transport", "not a known transport"};
  if (path.interface.size() >= IFNAMSIZ ||
      std::ranges::any_of(path.interface, [](unsigned char c) { return c <= ' ' || c == '/'; })) {
    return Problem{"interface", quote(path.interface) + " is not an interface name: those have " +
                                    "up to 15 characters, and no space or slash"};
  }
  if (!path.address.empty() && path.address.port() != 0) {
    return Problem{"address", "has a port; set that with `port`"};
  }
  if (path.port_last != 0 &&
      (path.port == 0 || path.port_last < path.port || path.port_last - path.port >= kPortsMax)) {
    return Problem{"port", describe_ports(path) + " is not a rising range of at most " +
                               std::to_string(kPortsMax) + " ports, from 1 up"};
  }
  if (path.mtu != 0 && (!std::has_single_bit(path.mtu) || path.mtu < 256 || path.mtu > 4096)) {
    return Problem{"mtu",
                   std::to_string(path.mtu) + " is not a RoCE MTU: 256, 512, 1024, 2048 or 4096"};
  }
  if (auto misfit = check_transport_keys(path)) return misfit;
  for (const PathConfig& other : earlier) {
    if (!ports_clash(path, other)) continue;
    return Problem{"port", std::to_string(path.port) + " is also the port of " + quote(other.name) +
                               ", and an iwarp path listens on a real TCP port"};
  }
  return std::nullopt;
}

}  // namespace

std::vector<PathConfig> effective_paths(const Config& config) {
  if (!config.paths.empty()) return config.paths;
  return {{.name = "roce", .transport = TransportKind::kRoce},
          {.name = "tcp", .transport = TransportKind::kTcp}};
}

std::optional<PathConfig> found_standby(const Config& config) {
  if (!config.paths.empty() || config.key_file.empty() || config.encrypt == Encryption::kFalse) {
    return std::nullopt;
  }
  return PathConfig{.name = std::string(kFoundStandbyName), .transport = TransportKind::kTcp};
}

bool is_path_name(std::string_view text) {
  return !text.empty() && text.size() <= kNameBytesMax && std::ranges::all_of(text, is_name_letter);
}

std::string describe_ports(const PathConfig& path) {
  const std::string first = std::to_string(path.port);
  return path.port_last == 0 ? first : first + '-' + std::to_string(path.port_last);
}

Result<> read_paths(const Yaml& value, Config& config) {
  const auto items = value.items();
  if (!items) return items.error();
  for (const Yaml& item : *items) {
    if (auto read = read_path(item, config.paths.emplace_back()); !read) return read;
  }
  return {};
}

std::optional<Problem> check_paths(const Config& config) {
  if (config.paths.size() > kPathsMax) {
    return Problem{"paths", std::to_string(config.paths.size()) + " paths; the most is " +
                                std::to_string(kPathsMax)};
  }
  for (std::size_t i = 0; i < config.paths.size(); ++i) {
    if (auto problem = check_path(config.paths[i], std::span(config.paths).first(i))) {
      problem->place = "paths[" + std::to_string(i) + "]." + problem->place;
      return problem;
    }
  }
  return std::nullopt;
}

std::string show_paths(const Config& config) {
  std::string shown = "[";
  for (const PathConfig& path : config.paths) {
    shown += (shown.size() == 1 ? "{name: " : ", {name: ") + yaml_string(path.name);
    shown.append(", transport: ").append(to_string(path.transport));
    if (!path.interface.empty()) shown += ", interface: " + yaml_string(path.interface);
    if (!path.address.empty()) shown += ", address: " + yaml_string(path.address.host());
    if (path.port != 0) shown += ", port: " + describe_ports(path);
    if (path.traffic_class) shown += ", traffic_class: " + std::to_string(*path.traffic_class);
    if (path.mtu != 0) shown += ", mtu: " + std::to_string(path.mtu);
    if (path.gid_index) shown += ", gid_index: " + std::to_string(*path.gid_index);
    if (path.carrier == Carrier::kUd) shown += ", carrier: ud";
    if (path.encrypt != Encryption::kAuto)
      shown.append(", encrypt: ").append(describe(path.encrypt));
    shown += '}';
  }
  return shown + ']';
}

Result<> read_require(const Yaml& value, Config& config) {
  const auto index = value.keyword(kTransportWords);
  if (!index) return index.error();
  if (*index != 0) config.require = static_cast<TransportKind>(*index);
  return {};
}

std::optional<Problem> check_require(const Config& config) {
  if (!config.require) return std::nullopt;
  if (!is_known(*config.require)) return Problem{"require", "not a known transport"};
  if (std::ranges::count(effective_paths(config), *config.require, &PathConfig::transport) != 0) {
    return std::nullopt;
  }
  return Problem{"require", "no path has the transport " + quote(to_string(*config.require))};
}

std::string show_require(const Config& config) {
  return std::string(config.require ? to_string(*config.require) : kTransportWords[0]);
}

}  // namespace config
}  // namespace dts
