// What the two ends tell each other in the handshake. docs/protocol.md gives the bytes.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "dts/address.h"
#include "dts/cm/connect_requests.h"
#include "dts/config.h"
#include "dts/core/settings.h"
#include "dts/error.h"

namespace dts::runtime {

inline constexpr std::size_t kParamsBytesMax = 8192;
inline constexpr std::size_t kAddressesMax = 8;

// One path in the leader's offer or in the follower's answer.
struct PathParams {
  std::string name;
  TransportKind transport = TransportKind::kTcp;
  // The path is TCP with no interface or address, so this end's side is the address of the
  // handshake.
  bool at_handshake = false;
  // From the leader: its candidate addresses. From the follower: the address where it listens, then
  // the leader's candidate that it chose, then its other listening addresses on that interface.
  std::vector<Address> addresses;
  Error problem;  // Why this end cannot have the path.
  std::optional<std::uint8_t> traffic_class;
  // From the follower: a TCP port on the first address, where its listener also takes handshakes.
  std::uint16_t alternate_port = 0;
  // From the leader: it would stripe over the path. From the follower: so would both.
  bool in_stripe = false;
  bool encrypts = false;    // The sender would encrypt it. It is encrypted if both would.
  bool is_drained = false;  // From the follower: it is drained there, so start elsewhere.
};

// A later offer or answer for one path, whose addresses may have come or changed since.
struct PathUpdate {
  std::uint8_t path = 0;
  PathParams params;

  Bytes encode() const;
  static std::optional<PathUpdate> decode(ByteView bytes);
};

// For each path, one bit for every other path that uses the same NIC on the sender's host.
struct NicSharing {
  std::array<std::uint8_t, kPathsMax> paths{};

  bool operator==(const NicSharing&) const = default;
  Bytes encode() const;
  static std::optional<NicSharing> decode(ByteView bytes);
};

// The leader's OFFER and the follower's WELCOME, which answers it path by path.
struct HandshakeParams {
  core::Limits limits;
  bool has_key = false;
  bool default_paths = false;  // Then the paths match by transport, not by name.
  std::optional<TransportKind> require;
  // Where this end answers ASK. Empty if that is the dialled address, or if it has no such port.
  Address listen_port;
  std::vector<PathParams> paths;
  std::uint64_t listener = 0;  // From the follower: random, and the same for all of one listen().

  Bytes encode() const;
  static Result<HandshakeParams> decode(ByteView bytes);
};

// The body of a REFUSE.
Bytes encode_refusal(const Error& why);
Error decode_refusal(ByteView bytes);

}  // namespace dts::runtime
