// The buffer for one direction of a borrowed stream.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "base/bytes.h"

namespace dts::preload {

// The most bytes in flight in one direction. A hand-back must be able to write them all to the
// kernel socket at once, even if that socket has the smallest buffers.
inline constexpr std::size_t kWindowBytes = std::size_t{128} << 10;

// A ring buffer addressed by stream offset, holding the bytes from begin() to end(). A SendStream
// or a ReceiveStream owns it. Whenever it is empty it starts again at the front of its memory, so a
// quiet stream touches only one page.
class Window {
 public:
  explicit Window(std::byte* memory) : memory_(memory) {}

  std::uint64_t begin() const { return begin_; }
  std::uint64_t end() const { return end_; }
  std::size_t size() const { return end_ - begin_; }

  void start_at(std::uint64_t offset) { origin_ = begin_ = end_ = offset; }
  void drop_before(std::uint64_t offset) { begin_ = std::clamp(offset, begin_, end_); }

  void append(ByteView bytes) {
    assert(bytes.size() <= kWindowBytes - size());
    if (size() == 0) origin_ = end_;
    while (!bytes.empty()) {
      const std::size_t at = (end_ - origin_) % kWindowBytes;
      const std::size_t part = std::min(bytes.size(), kWindowBytes - at);
      std::memcpy(memory_ + at, bytes.data(), part);
      end_ += part;
      bytes = bytes.subspan(part);
    }
  }

  // The contiguous bytes from `offset` on. They stop short of end() where the ring wraps.
  ByteView from(std::uint64_t offset) const {
    assert(offset >= begin_ && offset <= end_);
    const std::size_t at = (offset - origin_) % kWindowBytes;
    return {memory_ + at, std::min<std::size_t>(end_ - offset, kWindowBytes - at)};
  }

 private:
  std::byte* memory_;  // kWindowBytes of it.
  std::uint64_t origin_ = 0;
  std::uint64_t begin_ = 0;
  std::uint64_t end_ = 0;
};

}  // namespace dts::preload
