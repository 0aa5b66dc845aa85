#include "dts/config/encrypt.h"

namespace dts::config {
namespace {

constexpr std::string_view kEncryptionWords[] = {"auto", "false", "true", "required"};

bool can_be_encrypted(const PathConfig& path) {
  return path.transport == TransportKind::kTcp || path.transport == TransportKind::kDatagram;
}

std::optional<Problem> check_value(const Config& config, Encryption value, std::string place) {
  if (value > Encryption::kRequired) return Problem{place, "not a known value"};
  if (value < Encryption::kTrue || !config.key_file.empty()) return std::nullopt;
  return Problem{std::move(place), "encryption needs a key_file; make one with `dts keygen`"};
}

}  // namespace

Encryption encryption_of(const Config& config, const PathConfig& path) {
  if (!can_be_encrypted(path) || config.key_file.empty()) return Encryption::kFalse;
  if (path.encrypt != Encryption::kAuto) return path.encrypt;
  return config.encrypt != Encryption::kAuto ? config.encrypt : Encryption::kTrue;
}

Result<> read_encryption(const Yaml& value, Encryption& into) {
  const auto index = value.keyword(kEncryptionWords);
  if (!index) return index.error();
  into = static_cast<Encryption>(*index);
  return {};
}

std::string_view describe(Encryption encryption) {
  const auto index = static_cast<std::size_t>(encryption);
  return index < std::size(kEncryptionWords) ? kEncryptionWords[index] : "unknown";
}

Result<> read_encrypt(const Yaml& value, Config& config) {
  return read_encryption(value, config.encrypt);
}

std::optional<Problem> check_encrypt(const Config& config) {
  for (std::size_t i = 0; i < config.paths.size(); ++i) {
    const PathConfig& path = config.paths[i];
    const std::string place = "paths[" + std::to_string(i) + "].encrypt";
    if (path.encrypt >= Encryption::kTrue && !can_be_encrypted(path)) {
      return Problem{place, "dts can encrypt only a tcp or datagram path"};
    }
    if (auto problem = check_value(config, path.encrypt, place)) return problem;
  }
  return check_value(config, config.encrypt, "encrypt");
}

std::string show_encrypt(const Config& config) { return std::string(describe(config.encrypt)); }

}  // namespace dts::config
