// A private copy of an operation's bytes, with which it can outlive its caller's buffers.
#pragma once

#include <algorithm>

#include "dts/operation.h"
#include "frontends/blocking/errors.h"

namespace dts::blocking {

struct BufferCopy {
  Buffer buffer() const { return {bytes.get(), size}; }

  SharedBytes bytes;
  std::size_t size = 0;
};

// A list of any length becomes one buffer. For a read it only makes room. Buffers that are null or
// too long give a null one of one byte, which the worker refuses in the same way.
inline Result<BufferCopy> copy_buffers(const Operation& operation) {
  const Buffer lone(const_cast<std::byte*>(operation.buffer.data()), operation.buffer.size());
  const Operation::List parts = operation.list.empty() ? Operation::List(&lone, 1) : operation.list;
  std::size_t size = 0;
  for (const Buffer& part : parts) {
    const bool null = part.data() == nullptr && part.size() != 0;
    if (null || part.size() > kOperationBytesMax - size) return BufferCopy{.size = 1};
    size += part.size();
  }
  if (size == 0) return BufferCopy();
  Result<SharedBytes> bytes = allocate(size);
  if (!bytes) return copy_error(bytes.error());
  if (operation.kind != Operation::Kind::kRead) {
    std::byte* next = bytes->get();
    for (const Buffer& part : parts) next = std::copy_n(part.data(), part.size(), next);
  }
  return BufferCopy{std::move(*bytes), size};
}

}  // namespace dts::blocking
