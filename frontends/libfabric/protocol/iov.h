// The application's buffers of one operation.
#pragma once

#include <sys/uio.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "base/bytes.h"

namespace dts::libfabric {

inline constexpr std::size_t kIovMax = 4;

// A view of up to kIovMax buffers as one run of bytes.
class Iov {
 public:
  Iov() = default;
  Iov(const void* data, std::size_t size) { add(data, size); }

  void add(const void* data, std::size_t size) {
    if (size != 0) parts_.at(count_++) = {static_cast<std::byte*>(const_cast<void*>(data)), size};
    size_ += size;
  }

  std::size_t size() const { return size_; }
  bool is_contiguous() const { return count_ <= 1; }

  // The bytes from `offset` to the end of the buffer that holds it, and `limit` at most.
  ByteSpan at(std::size_t offset, std::size_t limit = SIZE_MAX) const {
    for (const ByteSpan part : std::span(parts_).first(count_)) {
      if (offset < part.size()) return part.subspan(offset, std::min(limit, part.size() - offset));
      offset -= part.size();
    }
    return {};
  }
  // What does not fit is dropped.
  void copy_in(std::size_t offset, ByteView bytes) const {
    for (ByteSpan part; !(part = at(offset, bytes.size())).empty(); offset += part.size()) {
      std::memcpy(part.data(), bytes.data(), part.size());
      bytes = bytes.subspan(part.size());
    }
  }
  void append_to(auto& bytes) const {
    for (const ByteSpan part : std::span(parts_).first(count_)) {
      bytes.insert(bytes.end(), part.begin(), part.end());
    }
  }

 private:
  std::array<ByteSpan, kIovMax> parts_;
  std::size_t count_ = 0;
  std::size_t size_ = 0;
};

}  // namespace dts::libfabric
