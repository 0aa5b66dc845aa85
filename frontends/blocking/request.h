// An operation, and whose memory it uses.
#pragma once

#include <memory>

#include "dts/error.h"
#include "dts/operation.h"

namespace dts::blocking {

struct Request {
  static Request in_place_of(const Operation& operation) { return {operation, nullptr, true}; }
  // Copies the operation's bytes into a buffer that the request owns, so that the operation can
  // stay pending after its caller has timed out.
  static Result<Request> copy_of(const Operation& operation);

  Operation operation;
  std::shared_ptr<std::byte[]> copy;
  bool in_place = false;
};

}  // namespace dts::blocking
