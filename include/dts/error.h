// Expected failures as values.
#pragma once

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <variant>

namespace dts {

// The numbers are stable: some travel on the wire. The range gives the scope of a failure.
enum class Errc : std::uint8_t {
  kOk = 0,

  // One operation or call failed. The connection goes on.
  kInvalidArgument = 1,
  kOutOfBounds = 2,
  kAccessDenied = 3,  // The region or slice lacks the right.
  kRevoked = 4,       // The region is gone, or the slice's token is wrong.
  kCancelled = 5,     // Linked to an operation that failed.
  kTooSmall = 6,      // The receive buffer is smaller than the message, which stays queued.
  kTimedOut = 7,
  kUnsupported = 8,
  kInterrupted = 9,  // By an Interrupter.

  // The connection ended with the operation pending.
  kNotApplied = 32,
  kOutcomeUnknown = 33,

  // A path or a connection ended, or never began.
  kClosed = 64,
  kAborted = 65,
  kRefused = 66,  // Nothing listens there, or the peer said no.
  kUnreachable = 67,
  kPeerLost = 68,  // The peer died or restarted.
  kWrongKey = 69,
  kProtocol = 70,
  kNoPath = 71,
  kPathFailed = 72,
  kRemoteAccess = 73,  // The peer's NIC refused a direct access, which ends that path.

  // This host cannot do what was asked.
  kConfig = 96,
  kNoDevice = 97,
  kNoPermission = 98,
  kNoAddress = 99,
  kExhausted = 100,
  kSystem = 101,
};

// A few lower-case words, such as "out of bounds".
std::string_view to_string(Errc code);

struct Error {
  Errc code = Errc::kOk;
  std::string message;  // Names the cause, for a person to read.
};

// "<what>: <strerror>", with the code that fits `error_number`.
Error error_from_errno(std::string_view what, int error_number);

// Thrown only by Result::value().
class Exception : public std::runtime_error {
 public:
  explicit Exception(const Error& error) : std::runtime_error(error.message), code_(error.code) {}
  Errc code() const { return code_; }

 private:
  Errc code_;
};

// A value or the reason for its absence. `*` and `->` need a value; value() throws without one.
template <typename T = void>
class [[nodiscard]] Result {
 public:
  Result(T value) : state_(std::in_place_index<0>, std::move(value)) {}
  Result(Error error) : state_(std::in_place_index<1>, std::move(error)) {}

  explicit operator bool() const { return state_.index() == 0; }
  const Error& error() const { return std::get<1>(state_); }
  Errc code() const { return *this ? Errc::kOk : error().code; }

  T& operator*() { return std::get<0>(state_); }
  const T& operator*() const { return std::get<0>(state_); }
  T* operator->() { return &**this; }
  const T* operator->() const { return &**this; }

  T& value() & { return *this ? **this : throw Exception(error()); }
  const T& value() const& { return *this ? **this : throw Exception(error()); }
  T value() && { return std::move(value()); }

 private:
  std::variant<T, Error> state_;
};

template <>
class [[nodiscard]] Result<void> {
 public:
  Result() = default;
  Result(Error error) : error_(std::move(error)) {}

  explicit operator bool() const { return !error_; }
  const Error& error() const { return error_.value(); }
  Errc code() const { return error_ ? error_->code : Errc::kOk; }
  void value() const {
    if (error_) throw Exception(*error_);
  }

 private:
  std::optional<Error> error_;
};

}  // namespace dts
