// Randomness, the shared key and the session secret, through libsodium.
#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "dts/error.h"

namespace dts::runtime {

using Key = std::array<std::byte, 32>;

Result<> init_secrets();
std::uint64_t random_u64();

// A process proves the first of its keys when it connects, and accepts any of them.
using Keys = std::vector<Key>;
inline constexpr std::size_t kKeysMax = 4;
Result<Keys> parse_keys(std::string_view text, const std::string& file);
// Tells keys apart for an operator, and reveals nothing of them. It is never 0.
std::uint32_t key_id(const Key& key);

// HMAC-SHA-256 of the parts, joined.
Key authenticate(const Key& key, std::initializer_list<ByteView> parts);
// Compares in constant time.
bool same_bytes(ByteView a, ByteView b);

// One end of an X25519 exchange, with a fresh key pair. Each Handshake owns one.
class KeyExchange {
 public:
  KeyExchange();
  KeyExchange(const KeyExchange&) = delete;
  KeyExchange& operator=(const KeyExchange&) = delete;
  ~KeyExchange();

  const Key& public_key() const { return public_; }
  // Both ends get the same secret only if they hold the same `key` and saw the same `transcript`.
  // Empty if the peer's public key is a weak one.
  std::optional<Key> secret(const Key& peer, const std::optional<Key>& key,
                            ByteView transcript) const;

 private:
  Key private_{};
  Key public_{};
};

}  // namespace dts::runtime
