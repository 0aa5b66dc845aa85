// The lines on a control socket: one JSON object each way. Unknown fields are ignored and missing
// ones keep their defaults, so the tools and the library need not be of one release.
#pragma once

#include <sys/un.h>

#include <string>
#include <string_view>
#include <vector>

#include "dts/admin/control/messages.h"
#include "dts/error.h"
#include "transports/fault/fault.h"

namespace dts::control {

inline constexpr std::size_t kRequestBytesMax = std::size_t{32} << 20;
inline constexpr std::size_t kReplyBytesMax = std::size_t{512} << 20;

struct Request {
  // kCheck asks whether a fault on `path` would be refused, and with no path changes nothing.
  enum class Kind : std::uint8_t { kList, kPin, kEnlist, kCheck, kInject, kHeal, kSample };

  Kind kind = Kind::kList;
  std::string path;        // For kPin, kCheck and kInject.
  Duration hold{};         // For kPin.
  transport::Fault fault;  // For kInject.
  // For kEnlist. The token is the same for every worker of the process.
  std::string drill;
  std::uint64_t token = 0;
  std::vector<DrillTarget> subjects;
};

struct Reply {
  Error error;
  std::uint64_t count = 0;  // Of the connections that have the request's path.
  Listing listing;
  std::vector<std::string> paths;  // For kCheck: every name that the worker knows.
  Sample sample;
};

// Each returns one line, with its newline.
std::string encode(const Request& request);
std::string encode(const Reply& reply);
Result<Request> decode_request(std::string_view line);
Result<Reply> decode_reply(std::string_view line);

Result<sockaddr_un> socket_address(const std::string& file);

}  // namespace dts::control
