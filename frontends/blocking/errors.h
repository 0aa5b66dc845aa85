// Errors and buffers that can be made while memory is short.
#pragma once

#include <cstddef>
#include <memory>
#include <string>

#include "base/out_of_memory.h"
#include "dts/error.h"

namespace dts::blocking {

// With too little memory the message is cut short.
template <typename... Words>
Error make_error(Errc code, const Words&... words) {
  Error error{code};
  if_memory_allows([&] { (error.message.append(words), ...); });
  return error;
}
inline Error copy_error(const Error& error) { return make_error(error.code, error.message); }

using SharedBytes = std::shared_ptr<std::byte[]>;

// The pages are not touched, so that a long buffer cannot hold up other threads.
inline Result<SharedBytes> allocate(std::size_t size) {
  SharedBytes bytes;
  if (std::byte* raw = new (std::nothrow) std::byte[size]) {
    if_memory_allows([&] { bytes.reset(raw); });
  }
  if (!bytes) return make_error(Errc::kExhausted, "no memory for ", std::to_string(size), " bytes");
  return bytes;
}

}  // namespace dts::blocking
