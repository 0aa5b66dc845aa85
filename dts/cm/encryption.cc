#include "dts/cm/encryption.h"

#include "base/log.h"

namespace dts::runtime {

Result<> agree_on_encryption(const HandshakeParams& theirs, bool leads, SessionParams& params) {
  for (std::size_t i = 0; i < params.paths.size(); ++i) {
    Path& path = params.paths[i];
    // A path that the two configs disagree on never gets a link.
    const bool is_matched = path.config != nullptr && path.problem.code != Errc::kConfig &&
                            theirs.paths[i].problem.code != Errc::kConfig;
    if (path.encrypt == Encryption::kFalse) continue;
    path.is_encrypted = theirs.paths[i].encrypts || !is_matched;
    if (path.is_encrypted || path.encrypt != Encryption::kRequired) continue;
    return Error{
        Errc::kNoPath,
        fmt::format("the {} end has `encrypt: required` for {}, and the other end does not "
                    "encrypt it; it runs dts 0.1.0, or has `encrypt: false`",
                    leads ? "connecting" : "accepting", path.name)};
  }
  return {};
}

void warn_of_clear_paths(const ContextImpl& context, const SessionParams& params) {
  std::string names;
  for (const Path& path : params.paths) {
    if (path.lacks_encryption()) names += (names.empty() ? "" : ", ") + path.name;
  }
  if (names.empty() || !context.clear_peers.add(params.peer)) return;
  log::warning(
      "{}: not encrypted on {}: the peer runs dts 0.1.0, or has `encrypt: false`; `encrypt: "
      "required` would refuse it",
      params.peer.host(), names);
}

transport::LinkSecrets link_secrets(const SessionParams& params, std::size_t path, bool leads) {
  std::array<std::byte, 1 + sizeof(std::uint64_t)> link;
  ByteWriter(link).put(static_cast<std::uint8_t>(path), params.paths[path].generation);
  const Key of_leader = authenticate(params.secret, {bytes_of("from leader"), link});
  const Key of_follower = authenticate(params.secret, {bytes_of("from follower"), link});
  return {leads ? of_leader : of_follower, leads ? of_follower : of_leader};
}

}  // namespace dts::runtime
