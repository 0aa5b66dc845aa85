// The connect request that a dial carries, and the reply to it. docs/protocol.md gives the bytes.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "base/bytes.h"
#include "dts/context/secrets.h"

namespace dts::runtime {

// The wire versions that this build speaks.
inline constexpr std::uint8_t kWireVersionMin = 1;
inline constexpr std::uint8_t kWireVersionMax = 1;

using Bytes = std::vector<std::byte>;

enum class RequestKind : std::uint8_t {
  kHello = 1,  // Begins a handshake.
  kJoin = 2,   // Adds a link to a session.
  kAsk = 3,    // Only asks whether a session is still there.
};

// The first byte of every reply.
enum class Reply : std::uint8_t {
  kYes = 0,
  kMalformed = 1,
  kWrongVersion = 2,
  kNotListening = 3,
  kUnknownSession = 4,
  kWrongProof = 5,
  kStale = 6,
  kBusy = 7,
};
Reply reply_of(ByteView answer);
std::string_view describe(Reply reply);

// The connect request of a new connection.
struct Hello {
  std::uint8_t version_min = kWireVersionMin;
  std::uint8_t version_max = kWireVersionMax;
  Key public_key{};
  // The token of the wanted listener. Set only when dialling an alternate address.
  std::uint64_t listener = 0;

  Bytes encode() const;
  static std::optional<Hello> decode(ByteView request);
  // The newest wire version that both this build and the sender speak.
  std::optional<std::uint8_t> version() const;
};

// Names one end of a session, since both may live in one worker.
std::uint64_t session_id(const Key& secret, bool leader);

// A JOIN or an ASK. Its encoding proves that the sender has the session's secret. The follower
// accepts each generation of a path once, so a recorded JOIN cannot be replayed.
struct SessionRequest {
  RequestKind kind = RequestKind::kJoin;
  std::uint64_t session = 0;
  std::uint8_t path = 0;
  std::uint64_t generation = 0;

  Bytes encode(const Key& secret) const;
  // Does not check the proof, since the secret is found through `session`.
  static std::optional<SessionRequest> decode(ByteView request);
  // The positive reply, with a proof that only the session's other end can compute.
  Bytes yes(const Key& secret) const;
};

}  // namespace dts::runtime
