// An operation's local bytes, as one range.
#pragma once

#include <algorithm>
#include <cstring>
#include <vector>

#include "base/bytes.h"
#include "dts/core/buffer_access.h"
#include "dts/operation.h"
#include "transports/memory.h"

namespace dts::core {

// A scatter-gather list. It keeps its capacity when its slot in a queue is reused.
class SgList {
 public:
  // The usual case: a single buffer, which is valid and not empty.
  static bool has_lone_buffer(const Operation& operation) {
    if (!operation.list.empty()) [[unlikely]]
      return false;
    if (operation.buffer.data() == nullptr) [[unlikely]]
      return false;
    return operation.buffer.size() - 1 < kOperationBytesMax;
  }
  // For such a buffer.
  void assign(const ConstBuffer& buffer) { first_ = segment_of(buffer); }
  // Returns false, and is left empty, if the operation's buffers break a limit.
  [[nodiscard]] bool assign(const Operation& operation) {
    more_.clear();
    list_bytes_ = 0;
    first_ = {};
    if (operation.list.empty()) {
      if (has_lone_buffer(operation)) assign(operation.buffer);
      return valid(segment_of(operation.buffer));
    }
    if (operation.list.size() > kBuffersMax) return false;
    std::size_t bytes = 0;
    for (const Buffer& buffer : operation.list) {
      if (!valid(more_.emplace_back(segment_of(buffer)))) return false;
      bytes += buffer.size();
    }
    if (bytes <= kOperationBytesMax) list_bytes_ = bytes;
    return bytes <= kOperationBytesMax;
  }

  std::size_t size() const { return first_.size != 0 ? first_.size : list_bytes_; }
  const transport::Segment& lone_buffer() const { return first_; }  // Empty for a list.

  // The contiguous bytes at `offset`, `limit` at most. Empty only at the end.
  transport::Segment at(std::size_t offset, std::size_t limit = SIZE_MAX) const {
    if (first_.size != 0) [[likely]]
      return offset < first_.size ? cut(first_, offset, limit) : transport::Segment{};
    for (const transport::Segment& segment : more_) {
      if (offset < segment.size) return cut(segment, offset, limit);
      offset -= segment.size;
    }
    return {};
  }
  ByteSpan bytes_at(std::size_t offset, std::size_t limit = SIZE_MAX) const {
    const transport::Segment segment = at(offset, limit);
    return {segment.data, segment.size};
  }
  // Fills `to` with the leading bytes, of which there must be enough.
  void copy_to(ByteSpan to) const {
    for (std::size_t done = 0; done < to.size();) {
      const ByteSpan piece = bytes_at(done, to.size() - done);
      std::memcpy(to.data() + done, piece.data(), piece.size());
      done += piece.size();
    }
  }

 private:
  // Only reads and receives write through it, and those are built from writable buffers.
  static transport::Segment segment_of(const ConstBuffer& buffer) {
    return {const_cast<std::byte*>(buffer.data()), buffer.size(), BufferAccess::memory_of(buffer)};
  }

  static bool valid(const transport::Segment& segment) {
    return segment.size <= kOperationBytesMax && (segment.data != nullptr || segment.size == 0);
  }
  static transport::Segment cut(const transport::Segment& from, std::size_t offset,
                                std::size_t limit) {
    return {from.data + offset, std::min(from.size - offset, limit), from.memory};
  }

  transport::Segment first_{};            // A lone buffer.
  std::vector<transport::Segment> more_;  // Or, while that is empty, a list.
  std::size_t list_bytes_ = 0;
};

}  // namespace dts::core
