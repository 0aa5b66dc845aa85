// The check that every transport makes of a connect request before it dials.
#pragma once

#include <string>

#include "transports/transport.h"

namespace dts::transport {

inline Result<> check_request(ByteView request) {
  if (!request.empty() && request.size() <= kRequestBytesMax) return {};
  return Error{Errc::kInvalidArgument, "a connect request has 1 to " +
                                           std::to_string(kRequestBytesMax) + " bytes, not " +
                                           std::to_string(request.size())};
}

}  // namespace dts::transport
