// Authenticated encryption for the links that leave the RDMA fabric: OpenSSL's AES-256-GCM.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>

#include "base/bytes.h"
#include "dts/error.h"

struct evp_cipher_ctx_st;

namespace dts::transport {

// One link's secrets. No other link, and no other direction, may ever have either of them.
struct LinkSecrets {
  using Secret = std::array<std::byte, 32>;

  Secret sending;
  Secret receiving;
};

// Loads the cipher. It must have succeeded before a Cipher is made.
Result<> load_cipher();

// Seals or opens the numbered records of one direction of one link. The link owns it.
class Cipher {
 public:
  static constexpr std::size_t kTagBytes = 16;
  // GCM is safe only for so much data under one key, so the key changes with every so many records.
  // With kRecordBytesMax, that is within the limit of TLS 1.3 (RFC 8446, section 5.5).
  static constexpr std::uint64_t kRecordsPerKey = 1 << 19;
  static constexpr std::size_t kRecordBytesMax = 512 << 10;
  using Tag = std::array<std::byte, kTagBytes>;

  // Throws std::bad_alloc.
  explicit Cipher(const LinkSecrets::Secret& secret);
  ~Cipher();

  // Encrypts the joined `parts` into `out`, where the first part may already lie. `associated` is
  // only authenticated. No number may be used twice.
  [[nodiscard]] bool seal(std::uint64_t number, ByteView associated,
                          std::initializer_list<ByteView> parts, std::byte* out, Tag& tag);
  // `out` may be where `sealed` lies. Unless this returns true, `out` holds nothing of use.
  [[nodiscard]] bool open(std::uint64_t number, ByteView associated, ByteView sealed, Tag tag,
                          std::byte* out);

 private:
  bool begin(std::uint64_t number, bool seals, ByteView associated);
  bool update(ByteView in, std::byte* out);

  LinkSecrets::Secret secret_;
  std::uint64_t key_number_ = UINT64_MAX;
  std::unique_ptr<evp_cipher_ctx_st, void (*)(evp_cipher_ctx_st*)> context_;
};

}  // namespace dts::transport
