// The invite and its answer: the two authenticated datagrams with which the helpers at the ends of
// a TCP connection find each other without touching its stream.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "dts/address.h"
#include "dts/context/secrets.h"
#include "frontends/preload/stream/frame.h"

namespace dts::preload {

// The addresses and ports that identify a TCP connection.
struct Tuple {
  // The same at both ends, so with no scopes.
  std::string to_string() const;

  Address connecting;
  Address accepting;
};

// The UDP ports, in order of preference, on which the helper of a TCP listener takes invites. They
// lie above Linux's ephemeral ports, so a server's own UDP socket neither clashes nor gets invites.
std::array<std::uint16_t, 2> discovery_ports(std::uint16_t tcp_port);

inline constexpr std::size_t kDatagramBytesMax = 512;

// Says that the connection with this tuple comes from a helper. It is sent just before the SYN.
struct Invite {
  std::vector<std::byte> encode(const runtime::Key& key) const;
  static std::optional<Invite> decode(ByteView bytes, const runtime::Key& key);

  StreamId stream = 0;
  HelperId helper = 0;
  Tuple tuple;
  Address via;  // Where it was sent: the accepting host's address on this or another network.
};

struct Answer {
  enum class Status : std::uint8_t { kReady, kNoListener, kOutsideSubnets, kNoPath };
  static constexpr std::size_t kAlternatesMax = 16;

  std::vector<std::byte> encode(const runtime::Key& key) const;
  static std::optional<Answer> decode(ByteView bytes, const runtime::Key& key);

  StreamId stream = 0;
  HelperId helper = 0;
  Status status = Status::kReady;
  Address via;                      // The invite's, with the port of the helper's dts listener.
  std::vector<Address> alternates;  // The host's addresses on its paths.
};

}  // namespace dts::preload
