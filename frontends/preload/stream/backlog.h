// Bytes of one direction of a stream that the helper still has to keep.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "base/bytes.h"

namespace dts::preload {

// Some bytes of a stream. TCP's urgent byte always makes a piece of its own.
struct Piece {
  ByteView bytes;
  bool urgent = false;
};

// Holds the bytes from begin() to end(), which are offsets from the start of the TCP connection.
// An empty one holds no memory.
class Backlog {
 public:
  std::uint64_t begin() const { return end_ - size(); }
  std::uint64_t end() const { return end_; }
  std::size_t size() const { return bytes_.size() - dropped_; }
  bool empty() const { return size() == 0; }

  void append(const Piece& piece) {
    if (piece.bytes.empty()) return;
    if (piece.urgent) urgent_at_ = end_;  // As in TCP, an earlier one becomes an ordinary byte.
    bytes_.insert(bytes_.end(), piece.bytes.begin(), piece.bytes.end());
    end_ += piece.bytes.size();
  }

  // Counts bytes that have passed without being kept. The backlog must be empty.
  void skip(std::size_t count) { end_ += count; }

  // The longest piece that starts at `offset`, which lies from begin() to end().
  Piece piece_at(std::uint64_t offset) const {
    const ByteView rest = ByteView(bytes_).last(end_ - offset);
    if (!urgent_at_ || *urgent_at_ < offset) return {rest};
    if (*urgent_at_ == offset) return {rest.first(1), true};
    return {rest.first(*urgent_at_ - offset)};
  }

  void drop_before(std::uint64_t offset) {
    dropped_ += std::clamp(offset, begin(), end()) - begin();
    if (dropped_ < size()) return;  // Copying only this seldom keeps the cost per byte constant.
    const ByteView kept = ByteView(bytes_).subspan(dropped_);
    bytes_ = std::vector<std::byte>(kept.begin(), kept.end());
    dropped_ = 0;
  }

 private:
  std::vector<std::byte> bytes_;
  std::size_t dropped_ = 0;
  std::uint64_t end_ = 0;
  std::optional<std::uint64_t> urgent_at_;
};

}  // namespace dts::preload
