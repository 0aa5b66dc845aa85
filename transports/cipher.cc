#include "transports/cipher.h"

#include <openssl/core_names.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <sodium.h>

#include <new>

namespace dts::transport {
namespace {

unsigned char* raw(std::byte* bytes) { return reinterpret_cast<unsigned char*>(bytes); }
const unsigned char* raw(const std::byte* bytes) {
  return reinterpret_cast<const unsigned char*>(bytes);
}

const EVP_CIPHER* algorithm() {
  // A process that is exiting still delivers what it has sent, so OpenSSL must not clean up then.
  static const EVP_CIPHER* const kFetched =
      OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, nullptr) != 0
          ? EVP_CIPHER_fetch(nullptr, "AES-256-GCM", nullptr)
          : nullptr;
  return kFetched;
}

std::array<OSSL_PARAM, 2> tag_parameter(Cipher::Tag& tag) {
  return {{OSSL_PARAM_octet_string(OSSL_CIPHER_PARAM_AEAD_TAG, tag.data(), tag.size()),
           OSSL_PARAM_END}};
}

}  // namespace

Result<> load_cipher() {
  if (algorithm() != nullptr) return {};
  return Error{Errc::kUnsupported, "OpenSSL offers no AES-256-GCM; check its openssl.cnf"};
}

Cipher::Cipher(const LinkSecrets::Secret& secret)
    : secret_(secret), context_(EVP_CIPHER_CTX_new(), EVP_CIPHER_CTX_free) {
  if (!context_ ||
      EVP_CipherInit_ex2(context_.get(), algorithm(), nullptr, nullptr, 1, nullptr) == 0)
    throw std::bad_alloc();
}

Cipher::~Cipher() { sodium_memzero(secret_.data(), secret_.size()); }

bool Cipher::begin(std::uint64_t number, bool seals, ByteView associated) {
  std::array<std::byte, 12> nonce{};
  if (const std::uint64_t wanted = number / kRecordsPerKey; wanted != key_number_) [[unlikely]] {
    std::array<std::byte, sizeof wanted> label;
    ByteWriter(label).put(wanted);
    std::array<unsigned char, crypto_auth_hmacsha256_BYTES> key;
    crypto_auth_hmacsha256(key.data(), raw(label.data()), label.size(), raw(secret_.data()));
    const int keyed =
        EVP_CipherInit_ex2(context_.get(), nullptr, key.data(), nullptr, seals, nullptr);
    sodium_memzero(key.data(), key.size());
    if (keyed == 0) return false;
    key_number_ = wanted;
  }
  ByteWriter(nonce).put(number);
  return EVP_CipherInit_ex2(context_.get(), nullptr, nullptr, raw(nonce.data()), seals, nullptr) !=
             0 &&
         update(associated, nullptr);
}

bool Cipher::update(ByteView in, std::byte* out) {
  int written = 0;
  return in.empty() || EVP_CipherUpdate(context_.get(), raw(out), &written, raw(in.data()),
                                        static_cast<int>(in.size())) != 0;
}

bool Cipher::seal(std::uint64_t number, ByteView associated, std::initializer_list<ByteView> parts,
                  std::byte* out, Tag& tag) {
  if (!begin(number, true, associated)) return false;
  for (const ByteView part : parts) {
    if (!update(part, out)) return false;
    out += part.size();
  }
  int written = 0;
  return EVP_EncryptFinal_ex(context_.get(), raw(out), &written) != 0 &&
         EVP_CIPHER_CTX_get_params(context_.get(), tag_parameter(tag).data()) != 0;
}

bool Cipher::open(std::uint64_t number, ByteView associated, ByteView sealed, Tag tag,
                  std::byte* out) {
  int written = 0;
  return begin(number, false, associated) && update(sealed, out) &&
         EVP_CIPHER_CTX_set_params(context_.get(), tag_parameter(tag).data()) != 0 &&
         EVP_DecryptFinal_ex(context_.get(), raw(out + sealed.size()), &written) != 0;
}

}  // namespace dts::transport
