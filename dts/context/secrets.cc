#include "dts/context/secrets.h"

#include <fcntl.h>
#include <sodium.h>
#include <unistd.h>

#include <cerrno>
#include <string_view>

#include "base/fd.h"
#include "base/out_of_memory.h"
#include "dts/context.h"

namespace dts {
namespace {

// A key file is this tag, 64 hexadecimal digits and a newline.
constexpr std::string_view kKeyTag = "dts-key-1:";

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

Result<Key> load_key_file(const std::string& file) {
  const Fd fd(::open(file.c_str(), O_RDONLY | O_CLOEXEC));
  std::array<char, 256> buffer{};
  const ssize_t size = fd ? ::read(fd.get(), buffer.data(), buffer.size()) : -1;
  if (size < 0) {
    Error error = error_from_errno("key_file: cannot read " + file, errno);
    if (error.code != Errc::kExhausted) error.code = Errc::kConfig;
    return error;
  }
  std::string_view text(buffer.data(), static_cast<std::size_t>(size));
  text = text.substr(0, text.find_last_not_of(" \t\r\n") + 1);
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  Key key;
  if (text.size() != kKeyTag.size() + 2 * key.size() || !text.starts_with(kKeyTag) ||
      sodium_hex2bin(raw(key), key.size(), &text[kKeyTag.size()], 2 * key.size(), nullptr, nullptr,
                     nullptr) != 0) {
    return Error{Errc::kConfig, "key_file: " + file + " is not a key; make one with `dts keygen`"};
  }
  return key;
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
