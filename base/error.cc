#include "dts/error.h"

#include <cerrno>
#include <system_error>

namespace dts {
namespace {

Errc code_for_errno(int error_number) {
  switch (error_number) {
    case ECONNREFUSED:
      return Errc::kRefused;
    case ETIMEDOUT:
      return Errc::kTimedOut;
    case EHOSTUNREACH:
    case ENETUNREACH:
    case ENETDOWN:
      return Errc::kUnreachable;
    case ENODEV:
      return Errc::kNoDevice;
    case EACCES:
    case EPERM:
      return Errc::kNoPermission;
    case EADDRNOTAVAIL:
      return Errc::kNoAddress;
    case ENOMEM:
    case ENOBUFS:
    case EMFILE:
    case ENFILE:
      return Errc::kExhausted;
    default:
      return Errc::kSystem;
  }
}

}  // namespace

std::string_view to_string(Errc code) {
  switch (code) {
    case Errc::kOk:
      return "ok";
    case Errc::kInvalidArgument:
      return "invalid argument";
    case Errc::kOutOfBounds:
      return "out of bounds";
    case Errc::kAccessDenied:
      return "access denied";
    case Errc::kRevoked:
      return "region revoked or unknown";
    case Errc::kCancelled:
      return "linked to a failed operation";
    case Errc::kTooSmall:
      return "receive buffer too small";
    case Errc::kTimedOut:
      return "timed out";
    case Errc::kInterrupted:
      return "interrupted";
    case Errc::kUnsupported:
      return "unsupported";
    case Errc::kNotApplied:
      return "not applied";
    case Errc::kOutcomeUnknown:
      return "outcome unknown";
    case Errc::kClosed:
      return "closed";
    case Errc::kAborted:
      return "aborted";
    case Errc::kRefused:
      return "refused";
    case Errc::kUnreachable:
      return "unreachable";
    case Errc::kPeerLost:
      return "peer lost";
    case Errc::kWrongKey:
      return "wrong key";
    case Errc::kProtocol:
      return "protocol error";
    case Errc::kNoPath:
      return "no usable path";
    case Errc::kPathFailed:
      return "path failed";
    case Errc::kRemoteAccess:
      return "remote access error";
    case Errc::kConfig:
      return "bad config";
    case Errc::kNoDevice:
      return "no device";
    case Errc::kNoPermission:
      return "no permission";
    case Errc::kNoAddress:
      return "no address";
    case Errc::kExhausted:
      return "out of resources";
    case Errc::kSystem:
      return "system error";
  }
  return "unknown error";
}

Error error_from_errno(std::string_view what, int error_number) {
  return {code_for_errno(error_number),
          std::string(what) + ": " + std::generic_category().message(error_number)};
}

}  // namespace dts
