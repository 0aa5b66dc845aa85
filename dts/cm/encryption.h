// Decides which of a connection's paths are encrypted, and gives each link its secrets.
#pragma once

#include "dts/cm/handshake_params.h"
#include "dts/cm/paths.h"
#include "transports/cipher.h"

namespace dts::runtime {

// Call it once the paths are matched. `theirs` is the peer's half of the handshake, which the
// shared key has authenticated, so nobody on the wire can have turned encryption off.
Result<> agree_on_encryption(const HandshakeParams& theirs, bool leads, SessionParams& params);

// Logs, once for each host, that the peer has left paths in the clear.
void warn_of_clear_paths(const ContextImpl& context, const SessionParams& params);

// A path has one link at most of each generation, so no two links get the same secrets.
transport::LinkSecrets link_secrets(const SessionParams& params, std::size_t path, bool leads);

}  // namespace dts::runtime
