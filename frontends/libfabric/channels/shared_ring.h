// A queue of frames from one process to another, in memory that both have mapped.
#pragma once

#include <atomic>
#include <optional>

#include "frontends/libfabric/protocol/header.h"

namespace dts::libfabric {

// Zeroed memory is an empty ring. Each record is a 32-bit size and then the frame, and begins on a
// cache line. The reader watches the next record's size, so a short frame costs it one cache miss.
struct SharedRing {
  static constexpr std::size_t kLine = 64;
  static constexpr std::size_t kBytes = std::size_t{32} << 10;
  // As a record's size: the next record is at the start of the ring.
  static constexpr std::uint32_t kWrap = UINT32_MAX;

  static constexpr std::size_t record_bytes(std::size_t frame_bytes) {
    return (sizeof(std::uint32_t) + frame_bytes + kLine - 1) / kLine * kLine;
  }
  std::atomic_ref<std::uint32_t> size_at(std::uint64_t position) {
    return std::atomic_ref(*reinterpret_cast<std::uint32_t*>(&records[position % kBytes]));
  }
  std::byte* frame_at(std::uint64_t position) {
    return &records[position % kBytes + sizeof(std::uint32_t)];
  }

  alignas(kLine) std::atomic<std::uint64_t> read_position;
  alignas(kLine) std::array<std::byte, kBytes> records;
};

class RingWriter {
 public:
  // False if there is no room.
  bool write(SharedRing& ring, ByteView header, ByteView payload) {
    const std::size_t size = header.size() + payload.size();
    const std::size_t record = SharedRing::record_bytes(size);
    const std::size_t to_end = SharedRing::kBytes - position_ % SharedRing::kBytes;
    const std::uint64_t begin = position_ + (record > to_end ? to_end : 0);
    // Two lines more, whose sizes are cleared.
    const std::uint64_t end = begin + record + 2 * SharedRing::kLine;
    if (end - read_position_ > SharedRing::kBytes) {
      read_position_ = ring.read_position.load(std::memory_order_acquire);
      if (end - read_position_ > SharedRing::kBytes) return false;
    }
    if (begin + record != position_ + SharedRing::kLine)
      ring.size_at(begin + record).store(0, std::memory_order_relaxed);
    ByteWriter writer({ring.frame_at(begin), size});
    writer.put_bytes(header);
    writer.put_bytes(payload);
    ring.size_at(begin).store(static_cast<std::uint32_t>(size), std::memory_order_release);
    if (begin != position_)
      ring.size_at(position_).store(SharedRing::kWrap, std::memory_order_release);
    position_ = begin + record;
    // So that a next record of one line has no other line to wait for.
    ring.size_at(position_ + SharedRing::kLine).store(0, std::memory_order_relaxed);
    return true;
  }

 private:
  std::uint64_t position_ = 0;
  std::uint64_t read_position_ = 0;  // As last seen.
};

class RingReader {
 public:
  // The next frame, which is empty if there is none yet. Nothing if the ring is corrupt.
  std::optional<ByteView> peek(SharedRing& ring) {
    std::uint32_t size = ring.size_at(position_).load(std::memory_order_acquire);
    if (size == SharedRing::kWrap) {
      position_ += SharedRing::kBytes - position_ % SharedRing::kBytes;
      size = ring.size_at(position_).load(std::memory_order_acquire);
    }
    if (size > kFrameBytesMax ||
        position_ % SharedRing::kBytes + SharedRing::record_bytes(size) > SharedRing::kBytes) {
      return std::nullopt;
    }
    if (size != 0) __builtin_prefetch(ring.frame_at(position_ + SharedRing::record_bytes(size)));
    return ByteView(ring.frame_at(position_), size);
  }
  void pop(SharedRing& ring, ByteView frame) {
    position_ += SharedRing::record_bytes(frame.size());
    ring.read_position.store(position_, std::memory_order_release);
  }
  // Whether it has moved on far since this was last true. A ring that is full holds more than that,
  // so this is the only time to look for a writer that waits.
  bool has_made_room() {
    if (position_ - room_made_at_ < SharedRing::kBytes / 4) return false;
    room_made_at_ = position_;
    return true;
  }

 private:
  static_assert(SharedRing::kBytes * 3 / 4 >=
                2 * (SharedRing::record_bytes(kFrameBytesMax) + SharedRing::kLine));

  std::uint64_t position_ = 0;
  std::uint64_t room_made_at_ = 0;
};

}  // namespace dts::libfabric
