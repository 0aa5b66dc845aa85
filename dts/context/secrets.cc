#include "dts/context/secrets.h"

#include <fcntl.h>
#include <sodium.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <string_view>

#include "base/fd.h"
#include "base/out_of_memory.h"
#include "base/text.h"
#include "dts/context.h"

namespace dts {
namespace {

// Each key is a line with this tag and 64 hexadecimal digits.
constexpr std::string_view kKeyTag = "dts-key-1:";
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
constexpr char kNotAKey[] = " is not a key; make one with `dts keygen`";

unsigned char* raw(runtime::Key& key) { return reinterpret_cast<unsigned char*>(key.data()); }
const unsigned char* raw(ByteView bytes) {
  return reinterpret_cast<const unsigned char*>(bytes.data());
}

}  // namespace

Result<> generate_key_file(const std::string& file) {
  return catch_out_of_memory([&]() -> Result<> {
    if (auto ready = runtime::init_secrets(); !ready) return ready;
    runtime::Key key;
    randombytes_buf(key.data(), key.size());
    std::array<char, 2 * sizeof(key) + 1> hex{};
    sodium_bin2hex(hex.data(), hex.size(), raw(key), key.size());
    const std::string text = std::string(kKeyTag) + hex.data() + "\n";

    const Fd fd(::open(file.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    if (!fd) return error_from_errno("cannot create " + file, errno);
    errno = ENOSPC;  // What a short write means.
    if (::write(fd.get(), text.data(), text.size()) != std::ssize(text) || ::fsync(fd.get()) != 0) {
      const int error_number = errno;
      ::unlink(file.c_str());
      return error_from_errno("cannot write " + file, error_number);
    }
    return {};
  });
}

namespace runtime {

Result<> init_secrets() {
  if (sodium_init() < 0) return Error{Errc::kSystem, "libsodium could not start"};
  return {};
}

std::uint64_t random_u64() {
  std::uint64_t value = 0;
  randombytes_buf(&value, sizeof(value));
  return value;
}

Result<Keys> parse_keys(std::string_view text, const std::string& file) {
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  const auto wrong = [&](const std::string& why) {
    return Error{Errc::kConfig, "key_file: " + file + why};
  };
  Keys keys;
  for (std::size_t number = 1; !text.empty(); ++number) {
    std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    line = config::trim(line.substr(0, line.find('#')));
    if (line.empty()) continue;
    Key& key = keys.emplace_back();
    if (line.size() != kKeyTag.size() + 2 * key.size() || !line.starts_with(kKeyTag) ||
        sodium_hex2bin(raw(key), key.size(), &line[kKeyTag.size()], 2 * key.size(), nullptr,
                       nullptr, nullptr) != 0) {
      return wrong((number == 1 ? "" : ", line " + std::to_string(number) + ",") + kNotAKey);
    }
  }
  if (keys.empty()) return wrong(kNotAKey);
  if (keys.size() > kKeysMax) return wrong(" has more than " + std::to_string(kKeysMax) + " keys");
  return keys;
}

std::uint32_t key_id(const Key& key) {
  std::uint32_t id = 0;
  ByteReader(authenticate(key, {bytes_of("id")})).get(id);
  return std::max(id, 1U);
}

Key authenticate(const Key& key, std::initializer_list<ByteView> parts) {
  crypto_auth_hmacsha256_state state;
  crypto_auth_hmacsha256_init(&state, raw(key), key.size());
  for (const ByteView part : parts) crypto_auth_hmacsha256_update(&state, raw(part), part.size());
  Key mac;
  crypto_auth_hmacsha256_final(&state, raw(mac));
  return mac;
}

bool same_bytes(ByteView a, ByteView b) {
  return a.size() == b.size() && sodium_memcmp(a.data(), b.data(), a.size()) == 0;
}

KeyExchange::KeyExchange() {
  randombytes_buf(private_.data(), private_.size());
  crypto_scalarmult_base(raw(public_), raw(private_));
}

KeyExchange::~KeyExchange() { sodium_memzero(private_.data(), private_.size()); }

std::optional<Key> KeyExchange::secret(const Key& peer, const std::optional<Key>& key,
                                       ByteView transcript) const {
  Key shared_point;
  if (crypto_scalarmult(raw(shared_point), raw(private_), raw(peer)) != 0) return std::nullopt;
  return authenticate(key.value_or(Key{}), {shared_point, transcript});
}

}  // namespace runtime
}  // namespace dts
