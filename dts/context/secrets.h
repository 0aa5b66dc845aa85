// Randomness, the shared key and the session secret, through libsodium.
#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>

#include "base/bytes.h"
#include "dts/error.h"

namespace dts::runtime {

using Key = std::array<std::byte, 32>;

Result<> init_secrets();
std::uint64_t random_u64();
Result<Key> load_key_file(const std::string& file);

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
