// The settings of a context. A default-constructed Config works.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "dts/address.h"
#include "dts/error.h"

namespace dts {

inline constexpr std::size_t kPathsMax = 8;

enum class TransportKind : std::uint8_t { kRoce = 1, kTcp = 2, kIwarp = 3, kDatagram = 4 };
std::string_view to_string(TransportKind kind);

// What a datagram path sends its packets over: UDP, or unreliable datagrams on a RoCE device.
enum class Carrier : std::uint8_t { kUdp, kUd };

enum class Permission : std::uint8_t { kDeny, kAllow };

// For TCP and datagram paths. The words are those of the `encrypt` key.
enum class Encryption : std::uint8_t {
  kAuto,  // For a path, as the config says. For a config, kTrue if it has a key_file.
  kFalse,
  kTrue,  // A peer that does not encrypt still connects, with a warning.
  kRequired,
};

struct PathConfig {
  std::string name;  // The two ends match their paths by it.
  TransportKind transport = TransportKind::kTcp;
  // With neither of these, a path that needs an RDMA device finds one, and any other uses the
  // dialled address.
  std::string interface;
  Address address;         // The local address, with no port.
  std::uint16_t port = 0;  // Where the accepting end listens for this path; 0 picks a free one.
  // For RoCE. dts chooses any of these three that is left at its default.
  std::optional<std::uint8_t> traffic_class;
  std::uint16_t mtu = 0;
  std::optional<std::uint8_t> gid_index;
  Carrier carrier = Carrier::kUdp;  // For a datagram path.
  std::uint16_t port_last = 0;      // Makes `port` the first of a range, as in `port: 7472-7535`.
  Encryption encrypt = Encryption::kAuto;
};

struct Subnet {
  Address address;  // With no port.
  unsigned prefix_bits = 0;
};

// For the socket shim.
struct PreloadConfig {
  std::vector<Subnet> subnets;  // Only peers in these are tried.
  std::chrono::nanoseconds unread_max = std::chrono::seconds(1);
  std::chrono::nanoseconds spin = std::chrono::microseconds(50);
};

// Each field has the name of its YAML key. docs/config.md gives their meanings and limits.
struct Config {
  using Duration = std::chrono::nanoseconds;

  std::vector<PathConfig> paths;  // In order of preference. None means RoCE, then TCP.
  std::optional<TransportKind> require;
  std::string key_file;
  Permission drills = Permission::kDeny;
  PreloadConfig preload;

  Duration connect_timeout = std::chrono::seconds(5);
  Duration first_path_wait = std::chrono::seconds(1);
  Duration session_timeout = std::chrono::seconds(30);
  Duration heartbeat = std::chrono::seconds(1);
  Duration detect_floor = std::chrono::milliseconds(10);
  Duration hold_down = std::chrono::seconds(2);
  Duration hold_down_max = std::chrono::seconds(16);

  std::size_t queue_depth = 256;
  std::size_t eager_limit = std::size_t{8} << 10;
  std::size_t inline_limit = 92;
  std::size_t message_buffer = std::size_t{256} << 10;
  std::size_t chunk_size = std::size_t{256} << 10;
  std::size_t inflight_limit = 0;  // Zero is `auto`: 1 MiB, or more on a port that needs it.
  std::size_t connections_max = 16384;

  Duration pause_timeout{};  // Zero is no limit.
  // The paths that carry large transfers together. Unset, those are all RoCE devices if there are
  // no `paths`, and otherwise none.
  std::optional<std::vector<std::string>> stripe{};
  Duration flow_control_wait = std::chrono::milliseconds(500);
  Duration ack_timeout = std::chrono::milliseconds(500);
  Permission congestion_switch = Permission::kAllow;
  Encryption encrypt = Encryption::kAuto;

  // Errors name the file, the line and the key. `origin` stands for the file's name.
  static Result<Config> parse(std::string_view yaml, std::string_view origin = "<config>");
  static Result<Config> load(const std::string& file);
  // The file that DTS_CONFIG names, or else /etc/dts/dts.yaml if it exists, or else the defaults.
  static Result<Config> from_environment();

  // Checks every limit. Context::create() calls it.
  Result<> validate() const;
};

}  // namespace dts
